// Version 1 of the plugin ABI: temperature, top-k and top-p.
#include <algorithm>

#include "certify/formats/input_error.h"
#include "certify/plugin/abi.h"
#include "harness/links/links.h"
#include "harness/model/native_row.h"

namespace nucert::harness {
namespace {

nucert_settings native(const Settings& settings) {
  return {settings.top_p, settings.temperature, settings.top_k};
}

class AbiV1 : public PluginAbi {
 public:
  explicit AbiV1(const nucert_plugin* plugin) : plugin_(plugin) {}

  Description describe() const override {
    Description description = description_of(*plugin_);
    const auto refuse = [](std::string_view what) {
      throw InputError("the plugin declares " + std::string(what) +
                       ", which needs nucert_plugin_v2 (see nucert/plugin.h)");
    };
    if (description.logprobs) refuse("logprobs");
    if (description.features.has(Feature::kAnyChain)) refuse("any_chain");
    // A fixed min-p need not be passed. Every other link needs a setting or a history.
    for (const Link link : (links_offered(description) & kFurtherLinks).members()) {
      const Range& range = description.range(link);
      if (reference::is_edit(link) || range.least != range.most) refuse(name_of(link));
    }
    return description;
  }

  std::vector<Reply> answer_rows(std::span<const Case> requests,
                                 InputMemory& memory) const override {
    const Case& first = requests.front();
    const std::size_t length = first.rows.front().size();
    const std::size_t width = byte_width(first.dtype);
    const InputMemory::Rows rows = place_rows(requests, memory);
    std::vector<nucert_settings> settings;
    std::vector<std::uint32_t> seeds;
    for (const Case& request : requests) {
      settings.push_back(native(request.settings));
      seeds.push_back(static_cast<std::uint32_t>(request.seed));
    }
    std::vector<std::int32_t> status(requests.size(), NUCERT_ANSWERED);
    // The ABI's constants are in the order of the enumerators.
    const nucert_batch batch{rows.data,
                             requests.size(),
                             length,
                             rows.stride / width,
                             static_cast<std::int32_t>(first.dtype),
                             static_cast<std::int32_t>(first.settings.input),
                             static_cast<std::int32_t>(first.settings.scan),
                             settings.data(),
                             status.data()};

    const std::size_t count = first.tokens_due();
    std::vector<Id> tokens(requests.size() * count + kSpareTokens, kUnwritten);
    std::vector<std::uint8_t> kept(
        first.op == Op::kNucleus ? requests.size() * length + kSpareTokens : 0);
    if (first.op == Op::kNucleus) plugin_->nucleus(&batch, kept.data());
    if (first.op == Op::kSample)
      plugin_->sample(&batch, place_draws(requests, memory), count, tokens.data());
    if (first.op == Op::kSampleSeeded)
      plugin_->sample_seeded(&batch, seeds.data(), count, tokens.data());

    std::vector<Reply> replies;
    for (std::size_t row = 0; row < requests.size(); ++row) {
      std::vector<Id> answer(tokens.data() + row * count, tokens.data() + (row + 1) * count);
      for (std::size_t id = 0; first.op == Op::kNucleus && id < length; ++id) {
        if (kept[row * length + id] != 0) answer.push_back(static_cast<Id>(id));
      }
      replies.push_back(reply_with(status[row], std::move(answer)));
    }
    return replies;
  }

  Reply answer_steps(const Case& request, InputMemory& memory) const override {
    const auto [rows, lengths] = place_steps(request, memory);
    std::int32_t status = NUCERT_ANSWERED;
    const nucert_steps steps{rows.data(),
                             lengths.data(),
                             rows.size(),
                             static_cast<std::int32_t>(request.dtype),
                             static_cast<std::int32_t>(request.settings.scan),
                             native(request.settings),
                             request.eos_token_id,
                             request.max_new_tokens,
                             &status};
    std::vector<Id> tokens(rows.size() + kSpareTokens, kUnwritten);
    const std::size_t count =
        request.seeded() ? plugin_->generate_seeded(
                               &steps, static_cast<std::uint32_t>(request.seed), tokens.data())
                         : plugin_->generate(&steps, place_draws(request.members(), memory),
                                             request.draws.size(), tokens.data());
    tokens.resize(std::min(count, tokens.size()));
    return reply_with(status, std::move(tokens));
  }

 private:
  const nucert_plugin* plugin_;
};

}  // namespace

std::unique_ptr<PluginAbi> plugin_abi(const nucert_plugin* plugin) {
  if (plugin == nullptr) throw InputError("nucert_plugin_v1 returned NULL");
  return std::make_unique<AbiV1>(plugin);
}

}  // namespace nucert::harness
