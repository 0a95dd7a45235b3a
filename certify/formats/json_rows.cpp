// Rows in JSON or JSON Lines. They are taken as they are read, since a tree is many times the text.
#include <algorithm>
#include <array>

#include "certify/formats/json.h"
#include "certify/formats/text_rows.h"

namespace nucert::harness {
namespace {

// If an object has several of these, the first counts.
constexpr std::array<std::string_view, 3> kRowKeys = {"step_logits", "logits", "probs"};
constexpr int kMostDimensions = 3;

class RowCollector : public JsonEvents {
 public:
  explicit RowCollector(const std::vector<std::string>& setting_keys)
      : setting_keys_(setting_keys) {}

  void open(bool object) override {
    if (aside_) return aside_->open(object);
    if (rows_.open_length() > 0) throw InputError("a row holds both numbers and lists");
    if (!open_.empty()) open_.back().holds_rows = true;
    const int dimensions = object ? 0 : open_.empty() ? 1 : open_.back().dimensions + 1;
    if (dimensions > kMostDimensions) throw InputError("the lists have more than three dimensions");
    if (!open_.empty() && open_.back().dimensions == 0) {
      open_.back().key = open_.back().next_key;
      rows_.keep_first(open_.back().rows_before);
    }
    open_.push_back({dimensions, rows_.count()});
  }

  void key(std::string_view name) override {
    if (aside_) return aside_->key(name);
    Open& object = open_.back();
    object.next_key = static_cast<std::size_t>(std::find(kRowKeys.begin(), kRowKeys.end(), name) -
                                               kRowKeys.begin());
    if (object.next_key < object.key) return;
    aside_key_ = name;
    aside_.emplace(std::count(setting_keys_.begin(), setting_keys_.end(), name) > 0);
  }

  void scalar(Json value) override {
    if (aside_) {
      aside_->scalar(std::move(value));
      return end_aside();
    }
    if (open_.empty() || open_.back().dimensions == 0 || open_.back().holds_rows) {
      if (!value.is_null() || open_.empty() || open_.back().dimensions > 0) to_list(value, "a row");
      return;
    }
    const std::optional<double> number = number_in(value);
    rows_.add(number ? *number
                     : to_number(value, "element " + std::to_string(rows_.open_length()) +
                                            " of row " + std::to_string(rows_.count())));
  }

  void close() override {
    if (aside_) {
      aside_->close();
      return end_aside();
    }
    const Open closed = open_.back();
    open_.pop_back();
    if (closed.dimensions > 0) {
      if (!closed.holds_rows) rows_.end_row();
      return;
    }
    if (!closed.holds_rows)
      throw InputError(R"(an object needs the key "logits", "probs" or "step_logits")");
    const Input input = kRowKeys.at(closed.key) == "probs" ? Input::kProbs : Input::kLogits;
    if (input_.value_or(input) != input) throw InputError("the file mixes logits and probs");
    input_ = input;
    ++objects_;
  }

  RowFile finish() && {
    RowFile file = std::move(rows_).finish();
    file.input = input_;
    for (const auto& [key, setting] : settings_) {
      file.settings[key] =
          setting.agreeing == objects_ ? std::optional(json_text(setting.value)) : std::nullopt;
    }
    return file;
  }

 private:
  struct Open {
    int dimensions;  // 0 for an object.
    std::size_t rows_before;
    bool holds_rows = false;
    std::size_t key = kRowKeys.size();  // Of the rows that an object has given.
    std::size_t next_key = 0;
  };
  struct Setting {
    Json value;
    std::size_t agreeing = 0;
  };

  void end_aside() {
    if (!aside_->complete()) return;
    if (const Json& value = aside_->value(); !value.is_null()) {
      Setting& setting = settings_.try_emplace(aside_key_, Setting{value}).first->second;
      setting.agreeing += setting.value == value ? 1 : 0;
    }
    aside_.reset();
  }

  const std::vector<std::string>& setting_keys_;
  TextRows rows_;
  std::vector<Open> open_;
  std::optional<Input> input_;
  std::size_t objects_ = 0;
  std::optional<JsonBuilder> aside_;  // The value of a key that holds no rows.
  std::string aside_key_;
  std::map<std::string, Setting> settings_;
};

}  // namespace

RowFile read_json_rows(std::string_view text, const std::string& name,
                       const RowFileOptions& options) {
  RowCollector collector(options.setting_keys);
  read_json(text, name, collector, [] {});
  return std::move(collector).finish();
}

}  // namespace nucert::harness
