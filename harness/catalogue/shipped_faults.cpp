// Kinds of fault from public bug reports of inference engines.
#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <numeric>

#include "harness/catalogue/catalogue.h"

namespace nucert::harness::catalogue {
namespace {

using enum Property;
using Faults = std::vector<Fault>;

// A fault that replaces how many ranked tokens stay.
Change keeping(const std::function<std::size_t(Work&)>& size) {
  return
      [size](Parts& parts) { parts.cut = [size](Work& work) { work.ranking.resize(size(work)); }; };
}

std::size_t honest_size(const Work& work) { return work.reaching(work.settings.top_p); }

bool never_reaches(const Work& work) { return work.sum_of(work.ranking) < work.settings.top_p; }

std::size_t count_at_least(const Work& work, double least) {
  return static_cast<std::size_t>(std::count_if(work.ranking.begin(), work.ranking.end(),
                                                [&](Id id) { return work.probs[id] >= least; }));
}

Faults faults_of_the_cut() {
  return {
      {"drops-crossing-token", kAnyOp,
       keeping([](Work& work) { return std::max<std::size_t>(honest_size(work) - 1, 1); }),
       kNucleusMinimality},
      {"keeps-one-too-many", kAnyOp,
       keeping([](Work& work) { return std::min(honest_size(work) + 1, work.ranking.size()); }),
       kNucleusMinimality},
      {"strict-threshold", kAnyOp,
       keeping([](Work& work) { return work.reaching(std::nextafter(work.settings.top_p, 2.0)); }),
       kInclusiveThreshold},
      {"empty-at-tiny-p", kAnyOp, keeping([](Work& work) {
         return work.rounded(1 - work.settings.top_p) == 1 ? 0 : honest_size(work);
       }),
       kNucleusMinimality},
      {"no-keep-one-rule", kAnyOp, keeping([](Work& work) {
         return work.probs[work.ranking[0]] > work.settings.top_p ? 0 : honest_size(work);
       })},
      {"not-found-keeps-first", kAnyOp,
       keeping([](Work& work) { return never_reaches(work) ? 1 : honest_size(work); }),
       kNucleusMinimality},
      {"not-found-runs-past-end", kAnyOp, keeping([](Work& work) {
         return never_reaches(work) ? throw Died{Reply::Kind::kCrash} : honest_size(work);
       })},
      {"cut-at-one-minus-p", kAnyOp,
       keeping([](Work& work) { return work.reaching(1 - work.settings.top_p); }),
       kNucleusMinimality},
      {"tied-group-stays", kAnyOp, keeping([](Work& work) {
         return count_at_least(work, work.probs[work.ranking[honest_size(work) - 1]]);
       }),
       kNucleusMinimality},
      {"tied-group-goes", kAnyOp, keeping([](Work& work) {
         const std::size_t size = honest_size(work);
         return size == work.ranking.size()
                    ? size
                    : std::max<std::size_t>(
                          count_at_least(work, std::nextafter(work.probs[work.ranking[size]], 2.0)),
                          1);
       }),
       kNucleusMinimality},
      {"top-p-ignored-with-top-k", kAnyOp, keeping([](Work& work) {
         return work.settings.top_k > 0 ? work.ranking.size() : honest_size(work);
       }),
       kTopK},
      {"top-p-ignored", kAnyOp, keeping([](Work& work) { return work.ranking.size(); }),
       kNucleusMinimality},
      {"hangs-on-tied-edge", kAnyOp, keeping([](Work& work) {
         const std::size_t size = honest_size(work);
         const bool stuck = size > 2 && size < work.ranking.size() &&
                            work.probs[work.ranking[size]] == work.probs[work.ranking[0]];
         return stuck ? throw Died{Reply::Kind::kHang} : size;
       }),
       kNoHang},
      {"crashes-on-one-token", kAnyOp, keeping([](Work& work) {
         return work.row.size() == 1 ? throw Died{Reply::Kind::kCrash} : honest_size(work);
       }),
       kNoCrash},
  };
}

Change reranking(const Parts::Stage& change) {
  return [change](Parts& parts) { after(parts.rank, change); };
}

Faults faults_of_the_ranking() {
  return {
      {"sorted-ascending", kAnyOp,
       reranking([](Work& work) { std::reverse(work.ranking.begin(), work.ranking.end()); })},
      {"not-sorted", kAnyOp,
       reranking([](Work& work) { std::sort(work.ranking.begin(), work.ranking.end()); })},
      {"ties-to-larger-id", kAnyOp, reranking([](Work& work) {
         std::sort(work.ranking.begin(), work.ranking.end(), [&](Id a, Id b) {
           return std::pair(work.probs[a], a) > std::pair(work.probs[b], b);
         });
       }),
       kTieBreakOrder},
      {"unstable-sort", kAnyOp, reranking([](Work& work) {
         std::sort(work.ranking.begin(), work.ranking.end());
         std::sort(work.ranking.begin(), work.ranking.end(),
                   [&](Id a, Id b) { return work.probs[a] > work.probs[b]; });
       }),
       kTieBreakOrder},
      {"shortlist-of-1024", kAnyOp, reranking([](Work& work) {
         work.ranking.resize(std::min<std::size_t>(work.ranking.size(), 1024));
       }),
       kLongRows},
      {"ids-in-16-bits", kAnyOp, reranking([](Work& work) {
         for (Id& id : work.ranking) id &= 0xFFFF;
       }),
       kLongRows},
  };
}

Change softmax_from(const std::function<double(const Work&)>& top_of) {
  return [top_of](Parts& parts) {
    parts.softmax = [top_of](Work& work) {
      const double top = top_of(work);
      work.softmax_with(
          [&](double logit) { return work.exp(work.rounded(logit - top) / work.temperature()); });
    };
  };
}

Change reading_row(const Parts::Stage& change) {
  return [change](Parts& parts) { after(parts.validate, change); };
}

std::size_t whole_vectors(const Work& work, std::size_t extra) {
  return (work.row.size() + extra) / 8 * 8;
}

Faults faults_of_the_softmax() {
  return {
      {"no-max-subtraction", kAnyOp, softmax_from([](const Work&) { return 0.0; })},
      {"max-of-signed-bits", kAnyOp, softmax_from([](const Work& work) {
         const auto bits = [](double logit) {
           return std::isinf(logit) ? INT64_MIN : std::bit_cast<std::int64_t>(logit);
         };
         return *std::max_element(work.row.begin(), work.row.end(),
                                  [&](double a, double b) { return bits(a) < bits(b); });
       })},
      {"softmax-twice", kAnyOp,
       [](Parts& parts) {
         after(parts.softmax, [](Work& work) {
           for (double& value : work.probs) value = work.exp(value);
           std::vector<Id> all(work.row.size());
           std::iota(all.begin(), all.end(), 0);
           work.renormalise(all);
         });
       }},
      {"temperature-after-cut", kAnyOp,
       [](Parts& parts) {
         const Parts::Stage softmax = parts.softmax;
         parts.softmax = [softmax](Work& work) {
           Work cold = work;
           cold.settings.temperature = 1;
           softmax(cold);
           work.probs = cold.probs;
         };
         after(parts.cut, softmax);
       },
       kTemperature},
      {"temperature-twice", kAnyOp,
       reading_row([](Work& work) { work.settings.temperature *= work.settings.temperature; }),
       kTemperature},
      {"top-p-on-whole-row", kAnyOp,
       [](Parts& parts) {
         parts.top_k = [](Work& work) {
           work.ranking.resize(reference::survivors(work.ranking.size(), work.settings));
         };
       },
       kTopK},
      {"float32-inside",
       {Op::kNucleus, Op::kSample, Op::kGenerate},
       reading_row([](Work& work) {
         if (std::abs(work.top()) < 1e30 && work.temperature() > 1e-3)
           work.arithmetic = Dtype::kF32;
       }),
       kReferenceAgreement,
       [](Description& description) { description.dtypes = {Dtype::kF64}; }},
      {"running-sum-in-bf16", kAnyOp, keeping([](Work& work) {
         std::size_t size = 0;
         for (double sum = 0; size < work.ranking.size() && sum < work.settings.top_p;)
           sum = round_to(Dtype::kBf16, sum + work.probs[work.ranking[size++]]);
         return size;
       })},
      {"tail-skipped", kAnyOp, reading_row([](Work& work) {
         work.row.resize(work.row.size() < 8 ? work.row.size() : whole_vectors(work, 0));
       })},
      {"tail-read-past-end", kAnyOp,
       [](Parts& parts) {
         // What lies beyond the row joins the sum, though it is never ranked.
         const Parts::Stage softmax = parts.softmax;
         parts.softmax = [softmax](Work& work) {
           const std::size_t length = work.row.size();
           if (length > 8) work.row.resize(whole_vectors(work, 7), 0.5);
           softmax(work);
           work.row.resize(length);
         };
       }},
      {"zero-padding-drawn", kAnyOp,
       reading_row([](Work& work) { work.row.resize(whole_vectors(work, 7), 0); })},
  };
}

Change falling_back_to(const std::function<Id(const Work&)>& token) {
  return [token](Parts& parts) {
    parts.pick = [token, pick = parts.pick](Work& work, double draw) {
      const Id picked = pick(work, draw);
      return work.cumulative.back() > draw ? picked : token(work);
    };
  };
}

Id first_at_least(const Work& work, double draw) {
  const auto reached = std::lower_bound(work.cumulative.begin(), work.cumulative.end(), draw);
  return work.scan[std::min<std::size_t>(reached - work.cumulative.begin(), work.scan.size() - 1)];
}

Change after_pick(const std::function<Id(Work&, double, Id)>& change) {
  return [change](Parts& parts) {
    parts.pick = [change, pick = parts.pick](Work& work, double draw) {
      return change(work, draw, pick(work, draw));
    };
  };
}

Faults faults_of_the_draw() {
  return {
      {"returns-rank", kTokenOps, after_pick([](Work& work, double, Id token) {
         return std::find(work.ranking.begin(), work.ranking.end(), token) - work.ranking.begin();
       })},
      {"scans-in-rank-order", kDrawOps,
       [](Parts& parts) { parts.order = [](Work& work) { work.scan = work.ranking; }; },
       kScanOrder},
      {"no-renormalisation", kTokenOps,
       [](Parts& parts) {
         after(parts.accumulate, [](Work& work) {
           const double kept = work.sum_of(work.scan);
           for (double& sum : work.cumulative) sum *= kept;
         });
       },
       kRenormalisation},
      {"inclusive-draw", kDrawOps,
       after_pick([](Work& work, double draw, Id) { return first_at_least(work, draw); }),
       kStrictDraw},
      {"zero-draw-picks-excluded", kDrawOps,
       after_pick([](Work&, double draw, Id token) { return draw == 0 ? 0 : token; }), kStrictDraw},
      {"fallback-last-id", kDrawOps,
       falling_back_to([](const Work& work) { return static_cast<Id>(work.row.size()) - 1; }),
       kRoundingFallback},
      {"fallback-minus-one", kDrawOps, falling_back_to([](const Work&) { return -1; }),
       kRoundingFallback},
      {"fallback-first-kept", kDrawOps,
       falling_back_to([](const Work& work) { return work.scan.front(); }), kRoundingFallback},
      {"masked-token-drawn", kAnyOp - EnumSet{Op::kNucleus}, reading_row([](Work& work) {
         for (double& logit : work.row) logit = std::isinf(logit) ? -1e9 : logit;
       }),
       kMasks},
      // Masked tokens rank last, so a cut whose sum never reaches top_p keeps them.
      {"fallback-to-masked-token", kDrawOps,
       [](Parts& parts) {
         parts.cut = [](Work& work) {
           const bool falls_short = work.sum_of(work.ranking) < work.settings.top_p;
           work.ranking.resize(work.reaching(work.settings.top_p));
           for (std::size_t id = 0; falls_short && id < work.row.size(); ++id) {
             if (std::isinf(work.row[id])) work.ranking.push_back(static_cast<Id>(id));
           }
         };
       }},
      {"gumbel-noise-of-8-bits", kSeededOps,
       [](Parts& parts) {
         parts.pick_at_random = [](PlainSampler&, Work& work, Generator& generator) {
           std::pair<double, Id> best{-1, 0};
           for (const Id id : work.scan)
             best = std::max(
                 best,
                 {work.probs[id] / -std::log((static_cast<double>(generator() >> 56) + 0.5) / 256),
                  id});
           return best.second;
         };
       }},
  };
}

// Accepts one kind of invalid row, and makes a valid one of it.
Change accepting(const std::function<bool(const Work&)>& invalid, bool crash) {
  return [=](Parts& parts) {
    before(parts.validate, [=](Work& work) {
      if (work.row.empty() || !invalid(work)) return;
      if (crash) throw Died{Reply::Kind::kCrash};
      work.row = {0};
    });
  };
}

Faults faults_of_validation() {
  const auto has_nan = [](const Work& work) {
    return std::any_of(work.row.begin(), work.row.end(),
                       [](double logit) { return std::isnan(logit); });
  };
  const auto has_infinity = [](const Work& work) { return work.top() == INFINITY; };
  const auto all_masked = [](const Work& work) { return work.top() == -INFINITY; };
  return {
      {"nan-gives-token-0", kAnyOp, accepting(has_nan, false), kValidation},
      {"infinity-gives-token-0", kAnyOp, accepting(has_infinity, false), kValidation},
      {"all-masked-gives-token-0", kAnyOp, accepting(all_masked, false), kValidation},
      {"nan-crashes", kAnyOp, accepting(has_nan, true), kValidation},
      {"infinity-crashes", kAnyOp, accepting(has_infinity, true), kValidation},
      {"all-masked-crashes", kAnyOp, accepting(all_masked, true), kValidation},
  };
}

Change rewriting_batch(const std::function<void(std::vector<Case>&)>& change) {
  return [change](Parts& parts) {
    parts.batch = [change, batch = parts.batch](PlainSampler& sampler, std::vector<Case> requests) {
      change(requests);
      return batch(sampler, requests);
    };
  };
}

void share_first_ranking(Parts& parts) {
  const auto shared = std::make_shared<std::optional<std::vector<Id>>>();
  after(parts.rank, [shared](Work& work) {
    if (!*shared) return;
    if ((*shared)->empty()) **shared = work.ranking;
    work.ranking = **shared;
  });
  parts.batch = [shared, batch = parts.batch](PlainSampler& sampler,
                                              const std::vector<Case>& requests) {
    shared->emplace();
    std::vector<Reply> replies = batch(sampler, requests);
    shared->reset();
    return replies;
  };
}

// Rows lie three elements further apart than their length, and are read as if packed.
void ignore_stride(std::vector<Case>& requests) {
  Values memory;
  for (const Case& request : requests) {
    memory.insert(memory.end(), request.rows[0].begin(), request.rows[0].end());
    memory.insert(memory.end(), 3, 0.0);
  }
  const double* next = memory.data();
  for (Case& request : requests) {
    for (double& value : request.rows[0]) value = *next++;
  }
}

Change after_request(const std::function<void(Case&)>& change) {
  return [change](Parts& parts) {
    parts.request = [change, request = parts.request](PlainSampler& sampler, Case& buffers) {
      std::vector<Id> tokens = request(sampler, buffers);
      change(buffers);
      return tokens;
    };
  };
}

Faults faults_of_state() {
  return {
      {"batch-uses-first-top-p", kBatchedOps, rewriting_batch([](std::vector<Case>& requests) {
         for (Case& request : requests) request.settings.top_p = requests[0].settings.top_p;
       }),
       kBatchInvariance},
      {"batch-uses-first-ranking", kBatchedOps, share_first_ranking, kBatchInvariance},
      {"batch-ignores-stride", kBatchedOps, rewriting_batch(ignore_stride), kBatchInvariance},
      {"batch-shares-first-seed",
       {Op::kSampleSeeded, Op::kBatch},
       rewriting_batch([](std::vector<Case>& requests) {
         for (Case& request : requests) request.seed = requests[0].seed;
       })},
      {"stale-scratch", kAnyOp,
       [](Parts& parts) {
         after(parts.validate, [scratch = Values()](Work& work) mutable {
           scratch.resize(std::min<std::size_t>(std::max(scratch.size(), work.row.size()),
                                                work.row.size() + 16));
           std::copy(work.row.begin(), work.row.end(), scratch.begin());
           work.row = scratch;
         });
       },
       kCallIndependence},
      {"first-settings-stick", kAnyOp,
       [](Parts& parts) {
         after(parts.validate, [first = std::optional<double>()](Work& work) mutable {
           work.settings.top_p = first.value_or(work.settings.top_p);
           first = work.settings.top_p;
         });
       },
       kCallIndependence},
      {"overwrites-logits", kAnyOp, after_request([](Case& buffers) {
         for (Values& row : buffers.rows) {
           const double top = row.empty() ? 0 : *std::max_element(row.begin(), row.end());
           for (double& logit : row) logit -= top;
         }
       }),
       kNoInputMutation},
      {"overwrites-draws", kDrawOps, after_request([](Case& buffers) {
         std::sort(buffers.draws.begin(), buffers.draws.end(),
                   [](double a, double b) { return std::isless(a, b); });
       }),
       kNoInputMutation},
      {"generator-does-not-advance", kSeededOps,
       [](Parts& parts) {
         parts.pick_at_random = [pick = parts.pick_at_random](PlainSampler& sampler, Work& work,
                                                              Generator generator) {
           return pick(sampler, work, generator);
         };
       }},
      {"seed-ignored", kSeededOps,
       [](Parts& parts) {
         parts.seed = [](Generator& generator, std::int64_t) { generator.seed(42); };
       },
       kSeeding},
      {"seeded-from-a-counter", kSeededOps,
       [](Parts& parts) {
         parts.seed = [calls = 0U](Generator& generator, std::int64_t) mutable {
           generator.seed(++calls);
         };
       },
       kSeeding},
  };
}

// A fault that runs the honest loop on an altered request, or with altered steps.
Change looping(const std::function<std::vector<Id>(Case, const Parts::TokenAt&,
                                                   const decltype(Parts::loop)&)>& run) {
  return [run](Parts& parts) {
    parts.loop = [run, honest = parts.loop](const Case& request, const Parts::TokenAt& token_at) {
      return run(request, token_at, honest);
    };
  };
}

Faults faults_of_the_loop() {
  return {
      {"first-draw-reused",
       {Op::kGenerate},
       looping([](const Case& request, const auto& token_at, const auto& loop) {
         return loop(request, [&](std::size_t row, std::size_t) { return token_at(row, 0); });
       })},
      {"one-past-the-limit", kLoopOps,
       looping([](Case request, const auto& token_at, const auto& loop) {
         ++request.max_new_tokens;
         return loop(request, token_at);
       }),
       kLengthLimit},
      {"eos-left-out", kLoopOps,
       looping([](const Case& request, const auto& token_at, const auto& loop) {
         std::vector<Id> tokens = loop(request, token_at);
         std::erase(tokens, request.eos_token_id);
         return tokens;
       }),
       kEosStop},
      {"no-stop-at-eos", kLoopOps,
       looping([](Case request, const auto& token_at, const auto& loop) {
         request.eos_token_id = -1;
         return loop(request, token_at);
       }),
       kEosStop},
      {"reads-past-last-draw",
       {Op::kGenerate},
       looping([](Case request, const auto& token_at, const auto& loop) {
         request.draws.resize(request.rows.size());
         return loop(request, token_at);
       }),
       kLengthLimit},
  };
}

}  // namespace

std::vector<Fault> shipped_faults() {
  Faults all;
  for (const Faults& some :
       {faults_of_the_cut(), faults_of_the_ranking(), faults_of_the_softmax(), faults_of_the_draw(),
        faults_of_validation(), faults_of_state(), faults_of_the_loop()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace nucert::harness::catalogue
