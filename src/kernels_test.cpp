// The kernels that pick keys out, against plain loops. Each way of copying serves one range of
// densities, and lengths fall on both sides of a vector, a word, a block and a run.
#include <algorithm>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "src/kept_set.h"
#include "src/vector_targets.h"

namespace nucert::detail {
namespace {

template <class T>
class Picking : public testing::Test {
 protected:
  static constexpr T kEdge = 1;
  static constexpr Weighing<T> kIdentity{Weighing<T>::Kind::kIdentity};

  // The keys are eighths, so their sums are exact. A share of them reach the edge, and some equal
  // it.
  template <class Check>
  void on_each_row(const Check& check) {
    std::mt19937_64 generator(1);
    for (const std::size_t length : {1, 7, 63, 64, 65, 128, 191, 2049, 4096, 4097, 9000}) {
      for (const double share : {0.005, 0.05, 0.15, 0.5, 1.0}) {
        keys = std::vector<T>(length);
        for (T& key : keys)
          key = static_cast<T>(generator() % 8) / 8 + (uniform_draw(generator) < share ? kEdge : 0);
        keys[generator() % length] = kEdge;
        tops.resize(block_count(length));
        for (const VectorTarget target : vector_targets()) {
          use_vector_target(target);
          SCOPED_TRACE(testing::Message() << target.name << ", " << length << " keys, " << share);
          kernels<T>().survey(keys, tops.data(), nullptr);
          check();
        }
      }
    }
  }

  void expect_kept(const Sublist<T>& kept, std::size_t ties) const {
    std::vector<std::size_t> positions;
    std::vector<T> wanted;
    for (std::size_t at = 0, tie = 0; at < keys.size(); ++at) {
      if (keys[at] < kEdge || (keys[at] == kEdge && ties != kAllTies && ++tie > ties)) continue;
      positions.push_back(at);
      wanted.push_back(keys[at]);
    }
    ASSERT_TRUE(std::ranges::equal(kept.keys, wanted));
    std::vector<std::size_t> listed;
    kept.positions.for_each_position([&](std::size_t at) { listed.push_back(at); });
    EXPECT_EQ(listed, positions);
    EXPECT_EQ(kept.positions.position_of(positions.size() / 2), positions[positions.size() / 2]);
  }

  std::vector<T> keys;
  std::vector<T> tops;
};

using KeyTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(Picking, KeyTypes, );

TYPED_TEST(Picking, KeepsWhatIsAboveAnEdgeAndTheFirstTies) {
  Sublist<TypeParam> kept;
  Sublist<TypeParam> copy;
  this->on_each_row([&] {
    const auto all = static_cast<std::size_t>(std::ranges::count(this->keys, this->kEdge));
    for (const std::size_t ties : {kAllTies, std::size_t{1}, (all + 1) / 2, all}) {
      kept.take(this->keys, this->tops.data(), this->kEdge, ties);
      copy.copy(kept);
      this->expect_kept(copy, ties);
    }
    const auto last = std::find(this->keys.rbegin(), this->keys.rend(), this->kEdge);
    EXPECT_EQ(kernels<TypeParam>().find(this->keys, this->tops.data(), this->kEdge, all),
              this->keys.rend() - last - 1);
  });
}

TYPED_TEST(Picking, WeighsARowAsItKeeps) {
  Sublist<TypeParam> kept;
  this->on_each_row([&] {
    EXPECT_EQ(kept.take_weighing_all(this->keys, this->kEdge, this->kIdentity),
              std::accumulate(this->keys.begin(), this->keys.end(), 0.0));
    this->expect_kept(kept, kAllTies);
  });
}

TYPED_TEST(Picking, SplitsARunAtABracket) {
  constexpr TypeParam kHigh = 1.625;
  this->on_each_row([&] {
    const auto run =
        std::span<const TypeParam>(this->keys).first(std::min(kRun, this->keys.size()));
    Split wanted{};
    std::vector<TypeParam> inside;
    for (const TypeParam key : run) {
      wanted += key > kHigh ? Split{{key, 1}, 0, 0} : Split{{0, 0}, key, 0};
      if (key >= this->kEdge && key <= kHigh) inside.push_back(key);
    }
    const Kernels<TypeParam>& kernel = kernels<TypeParam>();
    std::vector<TypeParam> out(run.size() + kSpare);
    const Split split = kernel.split(run, this->kEdge, kHigh, this->kIdentity, out.data());
    EXPECT_EQ(std::tie(split.above.mass, split.above.count, split.rest),
              std::tie(wanted.above.mass, wanted.above.count, wanted.rest));
    EXPECT_TRUE(std::ranges::equal(std::span(out).first(split.inside), inside));
    EXPECT_EQ(kernel.split(run, this->kEdge, kHigh, this->kIdentity, nullptr).inside,
              inside.size());
  });
}

}  // namespace
}  // namespace nucert::detail
