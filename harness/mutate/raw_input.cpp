#include "harness/mutate/raw_input.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "harness/generate/steps.h"
#include "harness/generate/stored.h"
#include "harness/links/links.h"
#include "harness/mutate/decoder.h"

namespace nucert::harness::fuzz {
namespace {

constexpr std::uint32_t kKeys = 1U << 24;
// Longer than the windows that engines use by default.
constexpr std::size_t kLongestHistory = 2048;

bool is_number(Link link) { return traits_of(link).type != LinkTraits::Type::kList; }

// A cast of NaN or of a vast number to an integer is undefined.
double castable(double value, double least, double most) {
  return std::isnan(value) ? 0 : std::clamp(value, least, most);
}

// The top of the keys stands for negative IDs, which a sampler must ignore.
Id token_of(std::uint32_t key) { return key < kKeys / 2 ? Id{key} : Id{key} - kKeys; }

void read_tokens(std::uint32_t key, double more_copies, std::vector<Id>& tokens) {
  const auto count = 1 + static_cast<std::size_t>(castable(more_copies, 0, kLongestHistory));
  tokens.resize(std::min(tokens.size() + count, kLongestHistory), token_of(key));
}

void read_setting(Link link, double value, Settings& settings) {
  const bool whole = traits_of(link).type == LinkTraits::Type::kWhole;
  if (is_number(link))
    reference::rule_of(link).set(settings, whole ? castable(value, -0x1p62, 0x1p62) : value);
}

// Edits come first in every valid chain.
Chain chain_of(std::vector<Link> links) {
  if (links.empty()) return {};
  std::stable_partition(links.begin(), links.end(), reference::is_edit);
  Chain chain = Chain::none();
  for (const Link link : links) {
    if (!chain.has(link)) chain.add(link);
  }
  return chain;
}

template <class Enum>
Enum chosen(EnumSet<Enum> declared, std::uint32_t option) {
  const std::vector<Enum> members = declared.members();
  return members[option % members.size()];
}

Settings settings_of(const RawInput& raw, const Form& form) {
  Settings settings = raw.settings;
  HistoryRules& history = settings.history;
  history.window = raw.option(Option::kWindow);
  std::uint32_t switches = raw.option(Option::kReads);
  for (Reads* reads :
       {&history.repetition_penalty, &history.presence_penalty, &history.frequency_penalty}) {
    if (switches % 2 == 1) *reads = *reads == Reads::kAll ? Reads::kOutput : Reads::kAll;
    switches /= 2;
  }
  const std::size_t point = raw.option(Option::kLogprobs) % (names_of<Point>().size() + 1);
  if (point > 0) settings.logprobs = static_cast<Point>(point - 1);
  if (reference::refusal(settings.chain, settings.logprobs)) settings.logprobs = Point::kFinal;

  // Only a subject that checks its input has promised to ignore an ID outside the row.
  if (!form.terms->has(Feature::kValidation)) {
    const auto length = static_cast<Id>(form.length_near(raw.length()));
    const auto outside = [&](Id token) { return token < 0 || token >= length; };
    std::erase_if(settings.prompt_tokens, outside);
    std::erase_if(settings.output_tokens, outside);
    std::erase_if(settings.logit_bias, [&](const Bias& entry) { return outside(entry.token); });
  }
  // Invalid settings are not mended, so that the subject has to refuse them.
  return reference::refusal(settings) ? settings : form.conformed(std::move(settings));
}

Values row_of(const RawInput& raw, const Form& form, const Settings& settings) {
  Values logits;
  for (const Run& run : raw.runs) logits.insert(logits.end(), run.count, run.logit);
  const double padding = form.terms->has(Feature::kMasks) ? -INFINITY : raw.runs.back().logit;
  logits.resize(form.length_near(logits.size()), padding);
  // An invalid row goes as it is, to a subject that has promised to refuse it.
  if (reference::refusal(logits, Input::kLogits)) return logits;
  return form.row_from({logits.begin(), logits.end()},
                       reference::refusal(settings) ? 1 : settings.temperature);
}

}  // namespace

std::size_t RawInput::length() const {
  std::size_t total = 0;
  for (const Run& run : runs) total += run.count;
  return total;
}

std::size_t RawInput::seeded_tokens() const {
  const std::size_t wanted = std::min(kSeededTokens + option(Option::kMoreTokens), kLongestStream);
  return std::max(affordable(wanted, length(), Op::kSampleSeeded), kSeededTokens);
}

bool has_raw_mark(std::span<const std::uint8_t> bytes) {
  return bytes.size() >= kRawMark.size() &&
         std::memcmp(bytes.data(), kRawMark.data(), kRawMark.size()) == 0;
}

RawInput read_raw(std::span<const std::uint8_t> bytes) {
  RawInput raw;
  Settings& settings = raw.settings;
  std::vector<Link> links;
  std::size_t room = kLongestRow;
  for (std::size_t at = kRawMark.size(); at + kRecordBytes <= bytes.size(); at += kRecordBytes) {
    std::uint32_t head = 0;
    double value = 0;
    std::memcpy(&head, &bytes[at], sizeof head);
    std::memcpy(&value, &bytes[at + sizeof head], sizeof value);
    const std::uint32_t key = head >> 8;
    switch (static_cast<Field>(head % 256)) {
      case Field::kLogit:
        if (room == 0) break;
        raw.runs.push_back({value, std::min<std::size_t>(key + 1, room)});
        room -= raw.runs.back().count;
        break;
      case Field::kDraw:
        if (raw.draws.size() < kMostDraws) raw.draws.push_back(value);
        break;
      case Field::kSetting:
        if (key < kLinkCount) read_setting(static_cast<Link>(key), value, settings);
        break;
      case Field::kBias:
        settings.logit_bias.push_back({token_of(key), value});
        break;
      case Field::kPromptToken:
        read_tokens(key, value, settings.prompt_tokens);
        break;
      case Field::kOutputToken:
        read_tokens(key, value, settings.output_tokens);
        break;
      case Field::kChainLink:
        if (key < kLinkCount) links.push_back(static_cast<Link>(key));
        break;
      case Field::kOption:
        if (key < kOptionCount)
          raw.options.at(key) = static_cast<std::uint32_t>(castable(value, 0, INT32_MAX));
    }
  }
  settings.chain = chain_of(std::move(links));
  if (raw.runs.empty()) raw.runs = {{0}};
  if (raw.draws.empty()) raw.draws = {0.5};
  return raw;
}

// The lists come last, so that an input which is cut short loses only their ends.
std::vector<std::uint8_t> write_raw(const RawInput& raw) {
  std::vector<std::uint8_t> bytes(kRawMark.begin(), kRawMark.end());
  const auto add = [&](Field field, auto key, double value = 0) {
    const std::uint32_t head = static_cast<std::uint32_t>(key) << 8 | static_cast<unsigned>(field);
    bytes.resize(bytes.size() + kRecordBytes);
    std::memcpy(&bytes[bytes.size() - kRecordBytes], &head, sizeof head);
    std::memcpy(&bytes[bytes.size() - sizeof value], &value, sizeof value);
  };
  const Settings& settings = raw.settings;
  for (std::size_t key = 0; key < kOptionCount; ++key) {
    if (raw.options.at(key) != 0) add(Field::kOption, key, raw.options.at(key));
  }
  for (const Link link : Chain()) {
    const reference::LinkRule& rule = reference::rule_of(link);
    if (is_number(link) && rule.value(settings) != rule.off)
      add(Field::kSetting, link, rule.value(settings));
  }
  if (settings.chain != Chain()) {
    for (const Link link : settings.chain) add(Field::kChainLink, link);
  }
  for (const double draw : raw.draws) add(Field::kDraw, 0, draw);
  for (const Run& run : raw.runs) add(Field::kLogit, run.count - 1, run.logit);
  const auto add_tokens = [&](Field field, const std::vector<Id>& tokens) {
    for (auto first = tokens.begin(), end = first; first != tokens.end(); first = end) {
      end = std::find_if(first, tokens.end(), [&](Id token) { return token != *first; });
      add(field, *first, static_cast<double>(end - first - 1));
    }
  };
  add_tokens(Field::kOutputToken, settings.output_tokens);
  add_tokens(Field::kPromptToken, settings.prompt_tokens);
  for (const Bias& entry : settings.logit_bias) add(Field::kBias, entry.token, entry.bias);
  return bytes;
}

Form form_of(const RawInput& raw, const Terms& terms) {
  const Description& subject = terms.subject;
  const Op op = chosen(subject.row_ops(), raw.option(Option::kOp));
  return {&terms, op,
          kLoopOps.has(op) ? Input::kLogits : chosen(subject.inputs, raw.option(Option::kInput)),
          chosen(subject.dtypes, raw.option(Option::kDtype)),
          chosen(subject.scans, raw.option(Option::kScan))};
}

std::optional<Case> case_of(const RawInput& raw, const Terms& terms) {
  const Form form = form_of(raw, terms);
  Step step{.settings = settings_of(raw, form), .draws = raw.draws};
  step.row = row_of(raw, form, step.settings);
  step.settings.input = form.input;
  step.settings.scan = form.scan;
  Random seeds(raw.option(Option::kSeed));
  const std::size_t tokens = kLoopOps.has(form.op) ? raw.draws.size() : raw.seeded_tokens();
  Case request = kSeededOps.has(form.op) ? request_at_random(std::move(step), tokens, form, seeds)
                                         : request_with_draws(std::move(step), form);
  if (request.generates()) request.eos_token_id = Id{raw.option(Option::kEos)} - 1;
  return fit_to_subject(request, terms);
}

}  // namespace nucert::harness::fuzz
