#include "harness/deviations/variant.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "harness/judge/frequencies.h"
#include "harness/judge/returned_values.h"
#include "harness/judge/step_judge.h"
#include "harness/judge/streams.h"
#include "reference/plain.h"

namespace nucert::harness::diagnose {
namespace {

using Kind = Observation::Kind;

// To refute the true mistake costs only its name, so frequencies need not meet the verdict's budget
// of false alarms. Chernoff's exponent is linear in the counts, so counting each token three times
// takes the cube root of that budget: about 1e-6 for each count. A long row has so many counts that
// it gets the square root.
constexpr std::size_t kShortRow = 64;
std::uint64_t weight_of_a_token(std::size_t row_length) { return row_length <= kShortRow ? 3 : 2; }
// Each token is counted alone, in a prefix of the ranking and in a prefix of the IDs.
constexpr std::size_t kCountsPerToken = 3;
// Strays are at most two tokens and one in 20. More than that is a wrong nucleus.
constexpr std::size_t kTokensPerStray = 20;
// Each size that a nucleus may have costs a pass over the row, so a long row gets only a few.
std::size_t sizes_at_each_end(std::size_t row_length) {
  return std::max<std::size_t>(3, 512 / row_length);
}

// The tokens that these returned IDs stand for, or nothing if one stands for none.
std::optional<std::vector<Id>> unlabelled(const Variant& variant, std::vector<Id> ids) {
  std::unordered_map<Id, Id> tokens;
  for (std::size_t token = 0; token < variant.labels.size(); ++token)
    tokens[variant.labels[token]] = static_cast<Id>(token);
  for (Id& id : ids) {
    if (!tokens.empty()) id = tokens.contains(id) ? tokens[id] : -1;
    if (id < 0 || id >= static_cast<Id>(variant.row.size())) return std::nullopt;
  }
  return ids;
}

bool allows_kept(const Variant& variant, StepJudge& judge, const std::vector<Id>& kept) {
  std::optional<std::vector<Id>> ids = unlabelled(variant, kept);
  if (!ids) return false;
  std::sort(ids->begin(), ids->end());
  return std::adjacent_find(ids->begin(), ids->end()) == ids->end() &&
         judge.allows({Kind::kKept, *ids, {}});
}

bool allows_random(const Variant& variant, StepJudge& judge, std::vector<Id> tokens,
                   Stakes stakes) {
  if (variant.strays) {
    const std::size_t end = judge.readings().front().support_end();
    const std::size_t most = 2 + tokens.size() / kTokensPerStray;
    const auto strays = [&](Id token) { return judge.row().place_of(token).value_or(end) >= end; };
    if (std::erase_if(tokens, strays) > most) return false;
    if (tokens.empty()) return true;
  }
  if (!judge.allows({Kind::kSupport, tokens, {}})) return false;
  if (judge.readings().front().cut_tolerance() >= kUselessTolerance) return true;
  std::vector<std::uint64_t> hits(judge.row().size());
  const std::uint64_t weight = stakes == Stakes::kVerdict ? 1 : weight_of_a_token(hits.size());
  for (const Id token : tokens) hits[judge.row().place_of(token).value_or(0)] += weight;
  const CountTest test = stakes == Stakes::kVerdict ? test_for_one_stream(hits.size())
                                                    : CountTest(kCountsPerToken * hits.size());
  return !misfit_of_every_nucleus(judge, test, hits, weight * tokens.size());
}

bool allows_tokens(const Variant& variant, StepJudge& judge, const Answer& answer, Stakes stakes) {
  const Case& request = answer.request;
  if (answer.reply.tokens.size() != request.tokens_due()) return false;
  std::vector<Id> returned;
  Values draws;
  for (std::size_t i = 0; i < request.tokens_due(); ++i) {
    if (!request.seeded() && !variant.judged_draws.has(request.draws[i])) continue;
    returned.push_back(answer.reply.tokens[i]);
    if (!request.seeded()) draws.push_back(request.draws[i]);
  }
  if (returned.empty()) return true;
  const std::optional<std::vector<Id>> tokens = unlabelled(variant, std::move(returned));
  if (!tokens) return false;
  if (request.seeded() || variant.terms.level == Level::kDistribution) {
    return answer.is_random() ? allows_random(variant, judge, *tokens, stakes)
                              : judge.allows({Kind::kSupport, *tokens, draws});
  }
  if (!variant.inclusive_draw) return judge.allows({Kind::kDraws, *tokens, draws});
  Rules rules = judge.rules();
  rules.inclusive_draw = true;
  return judge.fit_under(rules, {Kind::kDraws, *tokens, draws}).allowed;
}

// The logit, the log of the sum and their difference may each have been rounded to the narrow type.
// That is no excuse unless every value is a number of that type.
double narrow_logprob_error(const Variant& variant, const Reply& reply) {
  if (!variant.logprob_type) return 0;
  const Dtype type = *variant.logprob_type;
  double magnitude = 0;
  for (std::size_t i = 0; i < reply.tokens.size(); ++i) {
    const double reported = reply.logprobs[i];
    const auto token = static_cast<std::size_t>(reply.tokens[i]);
    const double logit =
        variant.has_logits() && token < variant.row.size() ? variant.row[token] : 0;
    if (round_to(type, reported) != reported || !std::isfinite(reported + logit)) return 0;
    magnitude = std::max(magnitude, std::abs(logit) + std::abs(reported));
  }
  return 2 * roundoff(type) * magnitude + smallest_positive(type);
}

double narrow_list_error(const Variant& variant, const ListedLogprobs& listed) {
  Reply finite;
  for (std::size_t index = 0; index < listed.values.size(); ++index) {
    if (!std::isfinite(listed.values[index])) continue;
    finite.tokens.push_back(listed.best ? (*listed.best)[index] : static_cast<Id>(index));
    finite.logprobs.push_back(listed.values[index]);
  }
  return narrow_logprob_error(variant, finite);
}

bool allows_logprobs(const Variant& variant, StepJudge& judge, const Reply& reply) {
  if (reply.logprobs.empty()) return true;
  if (!variant.settings.logprobs || reply.logprobs.size() != reply.tokens.size()) return false;
  Values logprobs = reply.logprobs;
  if (variant.to_logprob != nullptr)
    std::transform(logprobs.begin(), logprobs.end(), logprobs.begin(), variant.to_logprob);
  return !check_log_probabilities(judge, reply.tokens, logprobs, nullptr,
                                  narrow_logprob_error(variant, reply))
              .mismatch;
}

bool allows_lists(const Variant& variant, StepJudge& judge, const Reply& reply) {
  return std::ranges::all_of(reply.listed, [&](ListedLogprobs listed) {
    if (!variant.settings.logprobs) return false;
    const double granted = narrow_list_error(variant, listed);
    if (variant.to_logprob != nullptr)
      std::ranges::transform(listed.values, listed.values.begin(), variant.to_logprob);
    return !check_listed_logprobs(judge, listed, granted).mismatch;
  });
}

bool allows_values(const Variant& variant, const StepJudge& judge, const Reply& reply,
                   const std::vector<Id>& kept) {
  if (!reply.returned) return true;
  ReturnedRow returned = *reply.returned;
  if (!variant.labels.empty()) {
    if (std::ranges::max(variant.labels) >= std::ssize(returned.values)) return false;
    returned.values.clear();
    for (const Id label : variant.labels) returned.values.push_back(reply.returned->values[label]);
    if (returned.kept().size() != reply.returned->kept().size()) return false;
  }
  const std::optional<std::vector<Id>> ids = unlabelled(variant, kept);
  return ids && !check_returned_values(judge, returned, *ids).mismatch;
}

Values shares_of(const Weighed& weighed) {
  Values shares;
  for (const Mass weight : weighed.weights)
    shares.push_back(static_cast<double>(weight / weighed.sums.back()));
  return shares;
}

}  // namespace

bool Variant::is_valid() const {
  return !reference::refusal(settings) && !reference::refusal(row, settings);
}

Variant as_asked(const Answer& answer, const Terms& terms) {
  const Case& request = answer.request;
  Variant variant{answer.row(), reference::in_effect(request.settings), request.dtype, terms};
  variant.draws = request.op != Op::kNucleus;
  if (terms.level == Level::kExact) variant.terms.level = Level::kFaithful;
  variant.terms.max_error.reset();
  variant.terms.allowed.add_if(Departure::kAnyTie, answer.reply.ties_unseen);
  variant.terms.least_tolerance = std::max(terms.least_tolerance, answer.slack);
  variant.terms.subject.arithmetic = terms.subject.arithmetic_for(request.dtype);
  return variant;
}

bool allows(const Variant& variant, const Answer& answer, Stakes stakes) {
  const Reply& reply = answer.reply;
  const bool answered = reply.kind == Reply::Kind::kAnswer;
  if (variant.outcome == Variant::Outcome::kAnything) return true;
  if (variant.outcome == Variant::Outcome::kAnyToken && answer.request.op != Op::kNucleus)
    return true;
  if (variant.outcome != Variant::Outcome::kTokens) {
    const auto outside = [&](Id id) { return id < 0 || id >= static_cast<Id>(variant.row.size()); };
    return !answered || std::all_of(reply.tokens.begin(), reply.tokens.end(), outside);
  }
  if (!answered)
    return !std::ranges::all_of(answer.request.draws,
                                [&](double draw) { return variant.judged_draws.has(draw); });
  if (!variant.is_valid()) return false;
  StepJudge judge(variant.row, variant.settings, variant.dtype, variant.terms);
  const auto allows_set = [&](std::vector<Id> kept) {
    std::ranges::sort(kept);
    if (reply.returned && variant.labels.empty())
      kept = with_vanished(judge, *reply.returned, std::move(kept));
    return allows_kept(variant, judge, kept) && allows_values(variant, judge, reply, kept);
  };
  if (answer.request.op == Op::kNucleus) return allows_set(reply.tokens);
  return (!reply.kept || allows_set(*reply.kept)) &&
         allows_tokens(variant, judge, answer, stakes) && allows_logprobs(variant, judge, reply) &&
         allows_lists(variant, judge, reply);
}

Values distribution(const Variant& variant, std::size_t length) {
  const std::vector<Id> kept =
      reference::PlainStep<double>(variant.row, variant.settings).nucleus();
  const Values row = reference::edited(variant.row, variant.settings);
  const double top = *std::max_element(row.begin(), row.end());
  Values shares(length);
  for (const Id token : kept) {
    shares.at(variant.labels.empty() ? token : variant.labels[token]) =
        variant.has_logits() ? std::exp((row[token] - top) / variant.settings.final_temperature())
                             : row[token];
  }
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

Reply typical_reply(const Variant& variant, const Case& request, bool with_logprobs) {
  if (variant.outcome != Variant::Outcome::kTokens || !variant.is_valid())
    return Reply::failure(Reply::Kind::kError, "no token is left");
  const reference::PlainStep<double> step(variant.row, variant.settings);
  Reply reply;
  if (request.op == Op::kNucleus) reply.tokens = step.nucleus();
  const std::size_t due = request.op == Op::kNucleus ? 0 : request.tokens_due();
  for (std::size_t i = 0; i < due; ++i) {
    const double even = (static_cast<double>(i) + 0.5) / static_cast<double>(due);
    reply.tokens.push_back(step.sample(request.seeded() ? even : request.draws[i]));
  }
  if (with_logprobs && variant.settings.logprobs && due > 0) {
    const Values shares = distribution(
        {variant.row, reference::up_to_logprobs(variant.settings), variant.dtype, variant.terms},
        variant.row.size());
    for (const Id token : reply.tokens) {
      const double logprob =
          round_to(variant.logprob_type.value_or(Dtype::kF64), std::log(shares[token]));
      reply.logprobs.push_back(variant.reported != nullptr ? variant.reported(logprob) : logprob);
    }
  }
  if (!variant.labels.empty()) {
    for (Id& token : reply.tokens) token = variant.labels[token];
  }
  return reply;
}

Ranking::Ranking(const Variant& variant) {
  const StepJudge judge(variant.row, variant.settings, variant.dtype, variant.terms);
  const Reading& contract = judge.readings().front();
  ids = judge.row().ranking;
  logits.assign(judge.row().logits.begin(), judge.row().logits.end());
  weights = shares_of(*contract.basis().for_draw);
  cut_weights = shares_of(*contract.basis().for_cut);
  measured = contract.basis().measured;
  tolerance = static_cast<double>(contract.cut_tolerance());
  const bool any_tie = variant.terms.allows_any_tie();
  for (const Window near : *contract.basis().near)
    open_order = open_order || (near.end - near.first > 1 &&
                                (any_tie || !judge.row().surely_tied(near.first, near.end - 1)));
  const std::size_t at_each_end = sizes_at_each_end(ids.size());
  for (const Reading& reading : judge.readings()) {
    const Sizes range = reading.sizes();
    for (std::size_t size = range.least; size <= range.most; ++size) {
      if (size == range.least + at_each_end && size + at_each_end < range.most) {
        many_sizes = true;
        size = range.most - at_each_end;
      } else if (reading.allows_size(size) &&
                 std::find(sizes.begin(), sizes.end(), size) == sizes.end()) {
        sizes.push_back(size);
      }
    }
    if (sizes.size() > 4 * at_each_end) break;
  }
  if (sizes.empty()) sizes = {contract.sizes().least};
}

Values Ranking::weights_by_id(std::size_t length) const {
  Values by_id(length);
  for (std::size_t place = 0; place < ids.size(); ++place) by_id[ids[place]] = weights[place];
  return by_id;
}

Chain with_link_at(Chain chain, Link link, std::size_t position) {
  if (!chain.has(link)) chain.add(link);
  return chain.moved(chain.position(link), std::min(position, chain.size() - 1));
}

Variant drawing(Variant variant, std::vector<Id> ids, const Values& weights, double tolerance) {
  std::vector<std::size_t> order(ids.size());
  std::iota(order.begin(), order.end(), 0);
  if (variant.settings.scan == Scan::kId)
    std::sort(order.begin(), order.end(), [&](auto a, auto b) { return ids[a] < ids[b]; });
  variant.row.clear();
  variant.labels.clear();
  for (const std::size_t index : order) {
    variant.labels.push_back(ids[index]);
    // A token that underflows here may still be listed, so it must not become a mask.
    variant.row.push_back(std::max(std::log(weights[index]), -1000.0));
  }
  variant.settings = {};
  variant.dtype = Dtype::kF64;
  variant.terms.least_tolerance = std::max(variant.terms.least_tolerance, tolerance);
  return variant;
}

}  // namespace nucert::harness::diagnose
