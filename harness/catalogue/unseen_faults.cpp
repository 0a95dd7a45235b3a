// Kinds of fault that are on no list. They measure the generators, so they were written without
// sight of them, though the generators have since been made to reach them all. In the comments,
// W(3,1) is the logits [ln 3, ln 1] and u is the draw.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <memory>
#include <numbers>

#include "harness/catalogue/catalogue.h"

namespace nucert::harness::catalogue {
namespace {

using Faults = std::vector<Fault>;

// For errors too small to show in frequencies.
constexpr EnumSet<Op> kUnseededOps = kAnyOp - kSeededOps;
constexpr std::size_t kWarp = 32;
constexpr std::size_t kBlock = 256;

Change reading_input(const Parts::Stage& change) {
  return [change](Parts& parts) { after(parts.validate, change); };
}

double exponent_of(const Work& work, double logit, double top) {
  return work.rounded(work.rounded(logit - top) / work.temperature());
}

Change exp_by(const std::function<double(const Work&, double)>& exp) {
  return [exp](Parts& parts) {
    parts.softmax = [exp](Work& work) {
      const double top = work.top();
      work.softmax_with([&](double logit) {
        const double exponent = exponent_of(work, logit, top);
        return std::isinf(exponent) ? 0 : work.rounded(exp(work, exponent));
      });
    };
  };
}

double cubic_exp(const Work& /*work*/, double exponent) {
  const double power = std::max(exponent, -1000.0) * std::numbers::log2e;
  const double whole = std::floor(power);
  const double part = power - whole;
  return std::ldexp(1 + part * (0.695425 + part * (0.226307 + part * 0.078024)),
                    static_cast<int>(whole));
}

double wrapping_exp(const Work& work, double exponent) {
  const double bias = work.arithmetic == Dtype::kF32 ? 127 : 1023;
  const double power = std::max(exponent, -1e9) * std::numbers::log2e;
  if (power >= -bias) return work.exp(exponent);
  const double span = 2 * (bias + 1);
  return std::exp2(std::fmod(power + bias, span) + span - bias - 1);
}

void rescale_without_temperature(Work& work) {
  double top = -INFINITY;
  double sum = 0;
  for (const double logit : work.row) {
    if (logit == -INFINITY) continue;
    if (logit > top) sum = work.rounded(sum * work.exp(top - logit));
    top = std::max(top, logit);
    sum = work.rounded(sum + work.exp(exponent_of(work, logit, top)));
  }
  for (const double logit : work.row)
    work.probs.push_back(work.rounded(work.exp(exponent_of(work, logit, top)) / sum));
}

void poison_by_masked_warp(Work& work) {
  for (std::size_t start = 0; start + kWarp <= work.row.size(); start += kWarp) {
    if (std::ranges::max(std::span(work.row).subspan(start, kWarp)) != -INFINITY) continue;
    std::ranges::fill(work.probs, NAN);
    return;
  }
}

void carry_one_block_only(Work& work) {
  const Values right = work.cumulative;
  for (std::size_t place = 2 * kBlock; place < right.size(); ++place) {
    work.cumulative[place] -= right[(place / kBlock - 1) * kBlock - 1];
  }
}

Faults faults_of_kernels() {
  return {
      // A fast exp that is good to four digits: W(3,2), top_p 1e-5 either side of 0.6.
      {"cubic-fast-exp", kUnseededOps, exp_by(cubic_exp)},
      // 2^n is built in the exponent bits with no lower clamp: [0,-150] in float32, [0,-1400].
      {"exp-exponent-wraps", kAnyOp, exp_by(wrapping_exp)},
      // Online softmax rescales its sum as if T were 1: [0,1], T 4, top_p 0.6.
      {"rescale-forgets-temperature", kAnyOp,
       [](Parts& parts) { parts.softmax = rescale_without_temperature; }},
      // A warp subtracts its own maximum, and -inf - -inf is NaN: 32 masks, then [1,0], top_p 0.5.
      {"masked-warp-poisons-sum", kAnyOp,
       [](Parts& parts) { after(parts.softmax, poison_by_masked_warp); }},
      // The prefix sum carries the last block's total, not the running one: [0]*768, u 0.8.
      {"scan-carries-one-block", kTokenOps,
       [](Parts& parts) { after(parts.accumulate, carry_one_block_only); }},
  };
}

// Sorts again by a key, highest first and equals in ID order.
template <class Key>
Change ranking_by(Key key) {
  return [key](Parts& parts) {
    after(parts.rank, [key](Work& work) {
      std::ranges::sort(work.ranking, std::greater(),
                        [&](Id id) { return std::pair(key(work, id), -id); });
    });
  };
}

void break_greedy_ties_by_lane(Work& work) {
  if (!work.settings.greedy()) return;
  const auto key = [&](Id id) { return std::tuple(work.row[id], -(id % 8), -id); };
  std::iter_swap(work.ranking.begin(), std::ranges::max_element(work.ranking, {}, key));
}

void limit_candidates_by_block(Work& work) {
  if (work.settings.top_k == 0 || work.row.size() <= kBlock) return;
  std::map<std::size_t, std::size_t> offered;
  std::vector<Id> candidates;
  for (const Id id : work.ranking) {
    if (++offered[static_cast<std::size_t>(id) / kBlock] <= kWarp) candidates.push_back(id);
  }
  if (candidates.size() == work.ranking.size()) return;
  work.ranking = candidates;
  work.renormalise(work.ranking);
}

void prefilter_light_tokens(Work& work) {
  if (work.ranking.size() < 2) return;
  const double cutoff = (1 - work.settings.top_p) / static_cast<double>(work.ranking.size() - 1);
  if (work.probs[work.ranking.front()] < cutoff) work.ranking = {std::ranges::min(work.ranking)};
}

Faults faults_of_selection() {
  return {
      // Radix keys tell the two zeros apart: [-0.0,0.0], top_p 0.4.
      {"negative-zero-ranks-lower", kAnyOp, ranking_by([](const Work& work, Id id) {
         return std::pair(work.row[id], !std::signbit(work.row[id]));
       })},
      // The lowest byte of the float32 key is never sorted: [0,5e-6,0], top_p 0.25.
      {"last-radix-pass-skipped", kAnyOp, ranking_by([](const Work& work, Id id) {
         return std::bit_cast<std::uint32_t>(static_cast<float>(work.probs[id])) >> 8;
       })},
      // A vector argmax prefers the lowest lane to the lowest ID: equal maxima at 1 and 8, T 0.
      {"greedy-tie-to-lowest-lane", kAnyOp,
       [](Parts& parts) { after(parts.rank, break_greedy_ties_by_lane); }},
      // Each block offers top-k one warp of candidates, whatever k is: [0]*512, top_k 40.
      {"top-k-starved-by-block", kAnyOp,
       [](Parts& parts) { before(parts.top_k, limit_candidates_by_block); }},
      // Dropping all below (1-p)/(n-1) leaves nothing of a flat row: W(9,11), top_p 0.25.
      {"prefilter-drops-every-token", kAnyOp,
       [](Parts& parts) { before(parts.cut, prefilter_light_tokens); }},
  };
}

Faults faults_of_settings() {
  return {
      // An epsilon guards the division by T: [0,0], T 1e-6, u 0.75.
      {"tiny-temperature-is-greedy", kAnyOp, reading_input([](Work& work) {
         if (work.settings.temperature < 1e-5) work.settings.temperature = 0;
       })},
      // An epsilon decides that top-p is off: [0,-10], top_p 0.99992, u 0.99999.
      {"nearly-one-top-p-is-off", kUnseededOps, reading_input([](Work& work) {
         if (work.settings.top_p > 1 - 1e-4) work.settings.top_p = 1;
       })},
      // The packed settings give k too few bits: [0,0], top_k 65537.
      {"top-k-in-16-bits", kAnyOp,
       reading_input([](Work& work) { work.settings.top_k &= 0xFFFF; })},
  };
}

void cache_softmax_by_ends(Parts& parts) {
  parts.softmax = [softmax = parts.softmax, last_key = Values(),
                   last_probs = Values()](Work& work) mutable {
    const auto hashed = static_cast<std::ptrdiff_t>(std::min<std::size_t>(work.row.size(), 8));
    Values key = {static_cast<double>(work.row.size()), work.temperature()};
    key.insert(key.end(), work.row.begin(), work.row.begin() + hashed);
    key.insert(key.end(), work.row.end() - hashed, work.row.end());
    if (key != last_key) {
      softmax(work);
      last_key = key;
      last_probs = work.probs;
    }
    work.probs = last_probs;
  };
}

void share_largest_top_k(Parts& parts) {
  parts.batch = [batch = parts.batch](PlainSampler& sampler, std::vector<Case> requests) {
    std::int64_t most = 0;
    for (const Case& request : requests) most = std::max(most, request.settings.top_k);
    for (Case& request : requests) {
      if (request.settings.top_k > 0) request.settings.top_k = most;
    }
    return batch(sampler, requests);
  };
}

Id race_by_product(PlainSampler& /*sampler*/, Work& work, Generator& generator) {
  std::pair<double, Id> best{-1, 0};
  for (const Id id : work.scan) {
    best = std::max(best, {work.probs[id] * -std::log1p(-uniform(generator, work.arithmetic)), id});
  }
  return best.second;
}

void cycle_through_one_block_of_draws(Parts& parts) {
  const auto used = std::make_shared<Values>();
  parts.seed = [used, seed = parts.seed](Generator& generator, std::int64_t value) {
    used->clear();
    seed(generator, value);
  };
  parts.pick_at_random = [used](PlainSampler& sampler, Work& work, Generator& generator) {
    const double draw = used->size() < kBlock ? uniform(generator, work.arithmetic)
                                              : (*used)[used->size() - kBlock];
    used->push_back(draw);
    return sampler.parts().pick(work, draw);
  };
}

void skip_eos_check_on_first_token(Parts& parts) {
  parts.loop = [loop = parts.loop](const Case& request, const Parts::TokenAt& token_at) {
    Id first = 0;
    std::vector<Id> tokens = loop(request, [&](std::size_t row, std::size_t draw) {
      const Id token = token_at(row, draw);
      if (row > 0) return token;
      first = token;
      return ~request.eos_token_id;  // Anything but EOS.
    });
    if (!tokens.empty()) tokens.front() = first;
    return tokens;
  };
}

void compare_eos_in_16_bits(Parts& parts) {
  parts.loop = [loop = parts.loop](Case request, const Parts::TokenAt& token_at) {
    if (request.eos_token_id > INT16_MAX) request.eos_token_id = -1;
    return loop(request, token_at);
  };
}

void share_temperature_of_long_rows(Parts& parts) {
  parts.batch = [batch = parts.batch](PlainSampler& sampler, std::vector<Case> requests) {
    for (Case& request : requests) {
      if (request.longest_row() > 4096)
        request.settings.temperature = requests.front().settings.temperature;
    }
    return batch(sampler, requests);
  };
}

void read_rows_to_first_length(Parts& parts) {
  parts.request = [request = parts.request](PlainSampler& sampler, Case buffers) {
    for (Values& row : buffers.rows) row.resize(std::min(row.size(), buffers.rows.front().size()));
    return request(sampler, buffers);
  };
}

Faults faults_of_state() {
  return {
      // A cache hashes only the ends of a row: [0]*17, then the same with 9 in the middle.
      {"cache-keyed-on-row-ends", kAnyOp, cache_softmax_by_ends},
      // One selection serves the batch, and no row trims it: two rows [0]*3, top_k 1 and 2.
      {"batch-uses-largest-top-k", kBatchedOps, share_largest_top_k},
      // argmax(p * E) for argmax(p / E), which is right for two tokens: W(4,1,1,1,1), 62% for 50%.
      {"race-multiplies-by-noise", kSeededOps,
       [](Parts& parts) { parts.pick_at_random = race_by_product; }},
      // The buffer of uniforms wraps and is not refilled: [0]*1000 gives at most 256 tokens.
      {"draw-buffer-not-refilled", {Op::kSampleSeeded}, cycle_through_one_block_of_draws},
      // The first token comes from prefill, outside the loop: two steps of [0], EOS 0.
      {"first-token-skips-eos-check", kLoopOps, skip_eos_check_on_first_token},
      // The stop is tested on a 16-bit copy of the token, so EOS 50256 is never seen.
      {"eos-compared-in-16-bits", kLoopOps, compare_eos_in_16_bits},
      // The kernel for rows of over 4,096 tokens takes one temperature for the whole batch.
      {"long-batch-shares-temperature", kBatchedOps, share_temperature_of_long_rows},
      // The vocabulary size is read once: steps [0] and [0,9].
      {"row-length-from-first-step", kLoopOps, read_rows_to_first_length},
  };
}

void smooth_probs_by_epsilon(Parts& parts) {
  after(parts.validate, [](Work& work) {
    for (double& value : work.row) value = work.rounded(value + 1e-10);
  });
  parts.cut = [cut = parts.cut](Work& work) {
    if (work.settings.top_p < 1) cut(work);
  };
}

void flush_f16_subnormals(Work& work) {
  for (double& value : work.row) value = value < smallest_normal(Dtype::kF16) ? 0 : value;
  if (work.top() == 0) throw std::invalid_argument("every probability is zero");
}

void divide_in_bf16(Work& work) {
  const double most = largest(Dtype::kBf16);
  for (double& logit : work.row) {
    if (logit != -INFINITY)
      logit = round_to(Dtype::kBf16, std::clamp(logit / work.temperature(), -most, most));
  }
  if (!work.settings.greedy()) work.settings.temperature = 1;
}

void skip_sort_when_nothing_is_cut(Work& work) {
  if (work.settings.top_p == 1 && work.settings.top_k == 0) std::ranges::sort(work.scan);
}

void renormalise_before_adding_ties(Work& work) {
  std::size_t size = reference::survivors(work.ranking.size(), work.settings);
  if (size >= work.ranking.size()) return;
  const std::vector<Id> ranking = work.ranking;
  work.ranking.resize(size);
  const double sum = work.sum_of(work.ranking);
  while (!work.settings.greedy() && size < ranking.size() &&
         work.row[ranking[size]] == work.row[ranking[size - 1]]) {
    work.ranking.push_back(ranking[size++]);
  }
  for (const Id id : work.ranking) work.probs[id] = work.rounded(work.probs[id] / sum);
}

// Changes the nucleus's own probabilities, after a right cut.
Change reweighing(const std::function<double(double)>& change) {
  return [change](Parts& parts) {
    after(parts.cut, [change](Work& work) {
      work.renormalise(work.ranking);
      for (const Id id : std::span(work.ranking).subspan(1))
        work.probs[id] = work.rounded(change(work.probs[id]));
    });
  };
}

Faults faults_of_the_tail() {
  return {
      // The draw has a fixed buffer of candidates: [0]*16384 never gives a token past 4095.
      {"draws-among-4096", kTokenOps,
       [](Parts& parts) {
         after(parts.cut, [](Work& work) {
           work.ranking.resize(std::min<std::size_t>(work.ranking.size(), 4096));
         });
       }},
      // An epsilon guards the logarithm of a Gumbel draw: [0]+[-30]*50000 gives the tail a third.
      {"draw-adds-epsilon", kTokenOps, reweighing([](double prob) { return prob + 1e-5; })},
      // The same as a clamp, which gives that tail 5%. A loop is sent no row long enough to show
      // it.
      {"draw-clamps-rare-tokens", kDrawOps | EnumSet{Op::kSampleSeeded},
       reweighing([](double prob) { return std::max(prob, 1e-6); })},
      // Rare tokens are pruned to save work: [0]+[-12]*50000 loses a quarter of its mass. Likewise.
      {"draw-prunes-rare-tokens", kDrawOps | EnumSet{Op::kSampleSeeded},
       reweighing([](double prob) { return prob < 1e-5 ? 0 : prob; })},
      // The uniform is made in half precision: a token of 3e-5 comes never, or 16 times too often.
      {"uniform-of-11-bits",
       {Op::kSampleSeeded},
       [](Parts& parts) {
         parts.pick_at_random = [](PlainSampler& sampler, Work& work, Generator& generator) {
           return sampler.parts().pick(work, (static_cast<double>(generator() >> 53) + 0.5) / 2048);
         };
       }},
  };
}

Declare taking(Input input, Dtype dtype) {
  return [=](Description& description) {
    description.inputs = {input};
    description.dtypes = {dtype};
  };
}

Faults faults_of_declared_forms() {
  return {
      // The epsilon of log(p + 1e-10) unmasks zeros: probs [0,1], top_p 1, u 0.
      {"epsilon-revives-zero-probs",
       {Op::kSample},
       smooth_probs_by_epsilon,
       {},
       [](Description& description) { description.inputs = {Input::kProbs}; }},
      // Widening from float16 drops subnormals: probs [0.5]+[2^-15]*16384, top_p 0.75.
      {"f16-subnormal-probs-flushed",
       kAnyOp - kLoopOps,
       reading_input(flush_f16_subnormals),
       {},
       taking(Input::kProbs, Dtype::kF16)},
      // Logits are divided by T before they are widened: [100,100.5], T 0.7, top_p 0.7.
      {"temperature-divides-in-bf16",
       kAnyOp,
       reading_input(divide_in_bf16),
       {},
       taking(Input::kLogits, Dtype::kBf16)},
      // With no cut to make, a rank scan is left unsorted: W(1,3), top_p 1, u 0.1.
      {"rank-scan-unsorted-at-top-p-1",
       kDrawOps,
       [](Parts& parts) { after(parts.order, skip_sort_when_nothing_is_cut); },
       {},
       [](Description& description) { description.scans = {Scan::kRank}; }},
      // The ties stay, as declared, but outside the sum: W(2,1,1,1), top_k 2, top_p 0.5.
      {"top-k-ties-left-out-of-sum",
       kAnyOp,
       [](Parts& parts) { parts.top_k = renormalise_before_adding_ties; },
       {},
       [](Description& description) { description.departures = {Departure::kTopKKeepsTies}; }},
  };
}

}  // namespace

std::vector<Fault> unseen_faults() {
  Faults all;
  for (const Faults& some : {faults_of_kernels(), faults_of_selection(), faults_of_settings(),
                             faults_of_state(), faults_of_the_tail(), faults_of_declared_forms()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace nucert::harness::catalogue
