#include "certify/subjects/native_chain.h"

namespace nucert::harness {
namespace {

// Both lists are in the order of the default chain.
nucert::Link native(Link link) { return kDefaultLinks.at(static_cast<std::size_t>(link)); }
nucert::Scan native(Scan scan) {
  return scan == Scan::kId ? nucert::Scan::kId : nucert::Scan::kRank;
}
nucert::Input native(Input input) {
  return input == Input::kLogits ? nucert::Input::kLogits : nucert::Input::kProbabilities;
}
nucert::Reads native(Reads reads) {
  return reads == Reads::kAll ? nucert::Reads::kAll : nucert::Reads::kOutput;
}
LogProbabilityPoint native(Point point) {
  return point == Point::kRaw     ? LogProbabilityPoint::raw()
         : point == Point::kFinal ? LogProbabilityPoint::final_()
                                  : LogProbabilityPoint::after(native(static_cast<Link>(point)));
}

}  // namespace

std::optional<nucert::Settings> basic_settings(const Settings& settings) {
  Settings rest = settings;
  for (const Link link : {Link::kTemperature, Link::kTopK, Link::kTopP})
    reference::turn_off(link, rest);
  if (rest != Settings{.input = settings.input, .scan = settings.scan}) return std::nullopt;
  return nucert::Settings{settings.top_p, settings.temperature, settings.top_k,
                          native(settings.input), native(settings.scan)};
}

NativeChain::NativeChain(const Settings& settings) {
  for (const Link link : settings.chain) links_.push_back(native(link));
  for (const Bias& entry : settings.logit_bias) biases_.push_back({entry.token, entry.bias});
  const HistoryRules& history = settings.history;
  chain = {.links = links_,
           .top_p = settings.top_p,
           .temperature = settings.temperature,
           .top_k = settings.top_k,
           .min_p = settings.min_p,
           .logit_bias = biases_,
           .repetition_penalty = settings.repetition_penalty,
           .presence_penalty = settings.presence_penalty,
           .frequency_penalty = settings.frequency_penalty,
           .history = {native(history.repetition_penalty), native(history.presence_penalty),
                       native(history.frequency_penalty), history.window},
           .prompt_tokens = settings.prompt_tokens,
           .output_tokens = settings.output_tokens,
           .input = native(settings.input),
           .scan = native(settings.scan)};
  if (settings.logprobs) point = native(*settings.logprobs);
}

}  // namespace nucert::harness
