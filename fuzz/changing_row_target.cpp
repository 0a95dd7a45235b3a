// The sampler on a row that is written to during the call, as by another thread. Any token or a
// refusal will do, but memory must stay safe and the call must end.
//
// libFuzzer is told of every indirect call, and the sampler makes one for each pass over a row. The
// writes are made from that hook, so an input repeats them exactly.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include <fuzzer/FuzzedDataProvider.h>

#include "harness/generate/random.h"
#include "nucert/sampler.h"
#include "src/vector_targets.h"

namespace nucert::harness::fuzz {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// A call of more passes than this is tried at some of them.
constexpr std::size_t kMostTrials = 24;

const std::function<void()>* before_pass = nullptr;

void require(bool holds) {
  if (!holds) std::abort();
}

std::vector<double> make_row(FuzzedDataProvider& input, Input kind, Random& random) {
  // Scratch memory grows by doubling, so a power of two leaves the least room for an overflow.
  std::vector<double> row(input.PickValueInArray({2, 16, 100, 1024, 2048, 9000, 16384}));
  const double spread = input.PickValueInArray({0.0, 1e-4, 1.0, 4.0});
  const bool is_tied = input.ConsumeBool();
  for (double& logit : row) {
    const double value = random.uniform(-2, 2);
    logit = spread * (is_tied ? std::round(value) : value);
  }
  const double lead = input.PickValueInArray({0.0, 20.0, 50.0});
  for (int leader = 0; lead > 0 && leader < 2; ++leader) row[random.below(row.size())] = lead;
  if (kind == Input::kLogits) return row;
  for (double& value : row) value = std::exp(value);
  const double total = std::accumulate(row.begin(), row.end(), 0.0);
  for (double& value : row) value /= total;
  return row;
}

// On tied rows, a half and a quarter lie on boundaries, and so reach the last stages.
Chain make_chain(FuzzedDataProvider& input) {
  static constexpr Bias kBiases[] = {{0, 0.1}, {1, -0.3}};
  const Input kind = input.ConsumeBool() ? Input::kProbabilities : Input::kLogits;
  const bool is_biased = input.ConsumeIntegralInRange(0, 3) == 3 && kind == Input::kLogits;
  return {.top_p = input.PickValueInArray({0.9, 0.5, 1.0, 1e-3, 1 - 1e-8, 1 - 1e-14}),
          .temperature = input.PickValueInArray({1.0, 1.0, 0.7, 0.0, 1e-300, 1e300}),
          .top_k = input.PickValueInArray({0, 0, 0, 1, 40, 1500}),
          .min_p = input.PickValueInArray({0.0, 0.0, 0.0, 0.05, std::exp(-1.0), 1.0}),
          .logit_bias = std::span(kBiases).first(is_biased ? 2 : 0),
          .input = kind,
          .scan = input.ConsumeBool() ? Scan::kRank : Scan::kId};
}

// Writes over all of the row, or some of it.
template <class T>
void scribble(std::vector<T>& row, Random& random) {
  const double other = row[random.below(row.size())];
  const double value = random.pick({-kInfinity, kInfinity, kNan, 0.0, -1.0, 1e30, -1e30, other,
                                    other + 1e-3, other - 1e-3, other * 2, other / 2});
  const auto stride = random.pick<std::size_t>({1, 1, 2, 100});
  const bool adds = random.one_in(4);
  for (std::size_t id = random.below(stride); id < row.size(); id += stride)
    row[id] = static_cast<T>(adds ? row[id] + value : value);
}

// Returns whether it was answered.
bool call(RowView row, const Chain& chain, double draw, bool in_detail,
          const std::function<void()>& hook) {
  const auto is_in_row = [&](Token token) {
    return token >= 0 && std::cmp_less(token, row.size());
  };
  Sampler sampler;
  sampler.set_work_limit(4 * row.size());
  bool answered = true;
  before_pass = &hook;
  try {
    if (in_detail) {
      const DetailedSample detail = sampler.sample_chain_in_detail(row, chain, draw);
      require(is_in_row(detail.token) && !detail.nucleus.empty() &&
              is_in_row(detail.nucleus.front()) && is_in_row(detail.nucleus.back()) &&
              std::ranges::is_sorted(detail.nucleus));
    } else {
      require(is_in_row(sampler.sample_chain(row, chain, draw)));
    }
  } catch (const InvalidInput&) {
    answered = false;
  } catch (const PrecisionLimit&) {  // NOLINT(bugprone-empty-catch): the work limit is low.
  }
  before_pass = nullptr;
  return answered;
}

template <class T>
void try_each_pass(FuzzedDataProvider& input) {
  Random random(input.ConsumeIntegral<std::uint32_t>());
  const Chain chain = make_chain(input);
  const std::vector<double> values = make_row(input, chain.input, random);
  const double draw = input.PickValueInArray({0.3, 0.0, 0.25, 1 - 0x1p-53});
  const bool in_detail = input.ConsumeBool();
  const auto writes = input.PickValueInArray<std::size_t>({1, 2, 3, 30});

  const std::vector<T> original(values.begin(), values.end());
  std::size_t passes = 0;
  require(call(original, chain, draw, in_detail, [&] { ++passes; }));
  require(passes > 0);
  for (std::size_t trial = 0; trial < std::min(passes, kMostTrials); ++trial) {
    const std::size_t first = passes <= kMostTrials ? trial : random.below(passes);
    std::vector<T> row = original;
    std::size_t pass = 0;
    call(row, chain, draw, in_detail, [&] {
      if (pass >= first && pass < first + writes) {
        if (pass > first && random.one_in(2)) std::ranges::copy(original, row.begin());
        if (pass == first || random.one_in(2)) scribble(row, random);
      }
      ++pass;
    });
  }
}

}  // namespace
}  // namespace nucert::harness::fuzz

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): not our names.
extern "C" void __wrap___sanitizer_cov_trace_pc_indir(std::uintptr_t /*callee*/) {
  using nucert::harness::fuzz::before_pass;
  // Under ClusterFuzzLite this file is traced too, and the hook is an indirect call itself.
  if (const auto* const hook = std::exchange(before_pass, nullptr)) {
    (*hook)();
    before_pass = hook;
  }
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace nucert;
  static const std::vector<detail::VectorTarget> targets = detail::vector_targets();
  FuzzedDataProvider input(data, size);
  detail::use_vector_target(targets[input.ConsumeIntegral<std::uint8_t>() % targets.size()]);
  // A row of 16-bit numbers is copied as it is widened, so it is read only once.
  if (input.ConsumeBool()) {
    harness::fuzz::try_each_pass<double>(input);
  } else {
    harness::fuzz::try_each_pass<float>(input);
  }
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
