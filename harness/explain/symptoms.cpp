#include "harness/explain/symptoms.h"

#include <algorithm>
#include <map>

#include "harness/deviations/variant.h"
#include "harness/judge/streams.h"
#include "harness/links/links.h"
#include "harness/model/text.h"
#include "reference/plain.h"

namespace nucert::harness::diagnose {
namespace {

// With fewer failures than this, what they share may be chance.
constexpr std::size_t kLeastForPattern = 8;
constexpr std::size_t kShortRowInPattern = 8;
constexpr std::size_t kMostListed = 3;

std::string symptom_of_step(const Answer& answer, const Variant& right) {
  Answer without_logprobs = answer;
  keep_only(Check::kStep, without_logprobs.reply);
  if (allows(right, without_logprobs)) return "gave wrong log-probabilities for right tokens";
  const bool kept_set = answer.request.op == Op::kNucleus || answer.reply.kept;
  std::vector<Id> ids = answer.reply.kept.value_or(answer.reply.tokens);
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  if (ids.empty()) return "returned no token";
  const auto outside = [&](Id id) { return id < 0 || id >= std::ssize(right.row); };
  if (std::ranges::any_of(ids, outside) || std::ranges::any_of(answer.reply.tokens, outside))
    return "returned an ID outside the row";
  const std::vector<Id> nucleus = reference::PlainStep<double>(right.row, right.settings).nucleus();
  const bool inside = std::ranges::includes(nucleus, ids);
  if (kept_set && ids != nucleus) {
    const std::size_t unmasked =
        reference::rank(reference::edited(right.row, right.settings), right.settings.input).size();
    if (!inside && ids.size() == unmasked) return "kept every token";
    return inside                                ? "kept too few tokens"
           : std::ranges::includes(ids, nucleus) ? "kept too many tokens"
                                                 : "kept the wrong tokens";
  }
  const auto stays = [&](Id token) { return std::ranges::binary_search(nucleus, token); };
  if (!std::ranges::all_of(answer.reply.tokens, stays))
    return "drew a token from outside the nucleus";
  if (answer.is_random() && nucleus.size() > 1 && is_constant(answer.reply.tokens))
    return "drew one and the same token every time";
  return answer.is_random() ? "drew kept tokens with the wrong frequencies"
                            : "gave another kept token than its draw selects";
}

}  // namespace

std::string symptom_text(const Failure& failure) {
  const Properties suspects = failure.suspects;
  if (failure.symptom == Reply::Kind::kError) return "answered a valid request with an error";
  if (failure.symptom == Reply::Kind::kCrash) return "crashed";
  if (failure.symptom == Reply::Kind::kHang) return "gave no reply in time";
  if (failure.symptom != Reply::Kind::kAnswer) return "gave a malformed reply";
  if (failure.check == Check::kExtremeNoise) return "went wrong when its noise was extreme";
  if (failure.check == Check::kValues) return "returned wrong values for the tokens that it kept";
  if (suspects.has(Property::kOneDrawPerToken)) return "did not take one draw for each token";
  if (suspects.has(Property::kTokenIndependence)) return "gave tokens that depend on earlier ones";
  if (suspects.has_any({Property::kSeeding, Property::kBatchIndependence}))
    return "gave tokens that do not follow from their own seed alone";
  if (failure.across_cases && !suspects.has(Property::kFrequencies))
    return "gave two answers to one request";
  return "gave a wrong answer";
}

Symptom symptom_of(const Seen& seen, const Terms& terms) {
  const Case& member = seen.member();
  Symptom symptom{
      symptom_text(seen.failure), member.longest_row(), {}, seen.request().op == Op::kBatch};
  if (symptom.row_length <= terms.subject.length_near(kShortRowInPattern)) symptom.row_length = 0;
  for (const Link link : links_on(member.settings).members())
    symptom.links.add_if(link, link != Link::kTopP && !terms.subject.forces(link));
  if (symptom.text != symptom_text({})) return symptom;
  for (const Answer& answer : answers_behind(seen.trial, seen.replies, seen.failure)) {
    const Variant right = as_asked(answer, terms);
    if (!right.is_valid() || allows(right, answer)) continue;
    symptom.text = symptom_of_step(answer, right);
    return symptom;
  }
  if (seen.failure.suspects.has_any({Property::kEosStop, Property::kLengthLimit}))
    symptom.text = "stopped a loop at the wrong step";
  return symptom;
}

std::string summary_of(std::span<const Symptom> symptoms) {
  std::map<std::string, std::size_t> counts;
  Symptom shared{"", SIZE_MAX, EnumSet<Link>::all(), true};
  for (const Symptom& symptom : symptoms) {
    ++counts[symptom.text];
    shared = {"", std::min(shared.row_length, symptom.row_length), shared.links & symptom.links,
              shared.in_batch && symptom.in_batch};
  }
  std::vector<std::pair<std::string, std::size_t>> commonest(counts.begin(), counts.end());
  std::ranges::stable_sort(commonest, std::greater<>(),
                           [](const auto& entry) { return entry.second; });
  commonest.resize(std::min(commonest.size(), kMostListed));
  std::string text;
  for (const auto& [symptom, count] : commonest) {
    text += (text.empty() ? "It " : ", or ") + symptom;
    if (counts.size() > 1)
      text += " (" + std::to_string(count) + " of " + std::to_string(symptoms.size()) + ")";
  }
  std::string pattern;
  const auto add = [&](const std::string& part) {
    pattern += (pattern.empty() ? "" : " and ") + part;
  };
  if (shared.in_batch) add("a batch");
  if (shared.row_length > 0)
    add("a row of at least " + std::to_string(shared.row_length) + " tokens");
  if (!shared.links.empty()) add(names_text(shared.links) + " on");
  return text + (pattern.empty() || symptoms.size() < kLeastForPattern
                     ? "."
                     : ". Each of these cases had " + pattern + ".");
}

}  // namespace nucert::harness::diagnose
