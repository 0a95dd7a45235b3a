#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "nucert/properties.h"
#include "reference/exact.h"

namespace nucert::property {
namespace {

namespace gen = rc::gen;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// RapidCheck narrows a range in early cases unless it is given its full size.
rc::Gen<int> below(int end) { return gen::resize(rc::kNominalSize, gen::inRange(0, end)); }

// It rounds the value to the precision first.
double ulps_from(double value, int ulps, Precision precision) {
  const auto moved = [ulps](auto real) {
    for (int step = 0; step < std::abs(ulps); ++step)
      real = std::nextafter(real, static_cast<decltype(real)>(ulps * kInfinity));
    return real;
  };
  return precision == Precision::kFloat ? moved(static_cast<float>(value)) : moved(value);
}

rc::Gen<double> logits(Precision precision) {
  const auto tied = gen::cast<double>(below(3));
  const auto nearly_tied =
      gen::map(below(3), [=](int ulps) { return ulps_from(1, ulps, precision); });
  const auto simple_ratio = gen::map(below(6), [](int weight) { return std::log(weight + 1); });
  const auto ordinary =
      gen::map(below(12'000), [](int thousandths) { return thousandths / -1000.0; });
  // A mask, a signed zero, and logits whose weights vanish in a sum or underflow.
  const auto special = gen::element(-kInfinity, -kInfinity, -0.0, -40.0, -800.0, -1e30);
  return gen::weightedOneOf<double>(
      {{5, tied}, {1, nearly_tied}, {2, simple_ratio}, {3, ordinary}, {1, special}});
}

// Vectors shrink in quadratic time, so a long row is a short one repeated. The offset would
// overflow a softmax that did not subtract the largest logit.
rc::Gen<Logits> rows(double scale, int most_copies, Precision precision) {
  return gen::apply(
      [=](double first, Logits rest, int more_copies, double offset) {
        rest.insert(rest.begin(), first);
        Logits row;
        for (int copy = 0; copy <= more_copies; ++copy)
          row.insert(row.end(), rest.begin(), rest.end());
        for (double& logit : row)
          logit = ulps_from(offset == 0 ? logit : logit + offset, 0, precision);
        if (reference::refusal(row, reference::Input::kLogits)) row.front() = 0;
        return row;
      },
      logits(precision), gen::scale(scale, gen::container<Logits>(logits(precision))),
      gen::mapcat(below(8), [=](int die) { return below(die == 7 ? most_copies : 1); }),
      gen::map(below(8), [](int die) { return die < 6    ? 0.0
                                              : die == 6 ? 1000.0
                                                         : -1000.0; }));
}

// How to choose top_p or a draw, once the row is known.
struct Aim {
  enum Kind { kOnBoundary, kAboveBoundary, kBelowBoundary, kAnywhere, kHighest, kLowest };

  // `cumulative` gives the rounded cumulative value at each of `count` positions.
  template <class Cumulative>
  double at(std::size_t count, const Cumulative& cumulative, double lowest, double highest) const {
    if (kind == kHighest || kind == kLowest) return kind == kHighest ? highest : lowest;
    if (kind == kAnywhere)
      return std::clamp(ulps_from(where * 0x1p-30, 0, precision), lowest, highest);
    const int ulps = kind == kOnBoundary ? 0 : kind == kAboveBoundary ? 1 : -1;
    const double boundary = cumulative(static_cast<std::size_t>(where) % count);
    return std::clamp(ulps_from(boundary, ulps, precision), lowest, highest);
  }

  double top_p_for(const Logits& row) const {
    reference::ExactStep exact(row, {});
    return at(
        exact.ranking().size(), [&](std::size_t place) { return exact.rank_cumulative(place); },
        ulps_from(0, 1, precision), 1);
  }

  double draw_for(const Logits& row, double top_p) const {
    reference::ExactStep exact(row, {.top_p = top_p});
    return at(
        exact.scan().size(), [&](std::size_t place) { return exact.scan_cumulative(place); }, 0,
        ulps_from(1, -1, precision));
  }

  Kind kind;
  int where;  // Below 2^30: a position, or the numerator of a fraction.
  Precision precision;
};

rc::Gen<Aim> aims(Precision precision) {
  return gen::apply(
      [=](int kind, int where) {
        return Aim{static_cast<Aim::Kind>(kind), where, precision};
      },
      below(Aim::kLowest + 1), below(1 << 30));
}

// The shortest digits that read back as the same double.
std::string text(double value) {
  std::array<char, 32> digits;
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

template <class Element>
std::string text(const std::vector<Element>& list) {
  std::string joined;
  for (const Element& element : list) joined += (joined.empty() ? "" : ", ") + text(element);
  return "[" + joined + "]";
}

}  // namespace

rc::Gen<Step> steps(Precision precision) {
  return gen::apply(
      [](const Logits& row, const Aim& cut, const Aim& draw) {
        const double top_p = cut.top_p_for(row);
        return Step{row, top_p, draw.draw_for(row, top_p)};
      },
      rows(0.3, 100, precision), aims(precision), aims(precision));
}

// Rows are short, so that EOS is often drawn.
rc::Gen<Generation> generations(Precision precision) {
  using Steps = std::vector<std::pair<Logits, Aim>>;
  const auto some_steps =
      gen::container<Steps>(gen::pair(gen::resize(4, rows(1, 2, precision)), aims(precision)));
  return gen::apply(
      [](const Steps& planned, const Aim& cut, int eos, int limit, int shortage) {
        Generation made{.top_p = planned.empty() ? 1 : cut.top_p_for(planned.front().first),
                        .eos_token_id = eos == 5 ? -1 : eos,
                        .max_new_tokens = 10 - limit};
        for (const auto& [row, draw] : planned) {
          made.step_logits.push_back(row);
          made.draws.push_back(draw.draw_for(row, made.top_p));
        }
        if (shortage == 1) made.draws.resize(made.draws.size() / 2);
        if (shortage == 2) made.step_logits.resize(made.step_logits.size() / 2);
        return made;
      },
      gen::scale(0.15, some_steps), aims(precision), below(6), below(12), below(6));
}

std::ostream& operator<<(std::ostream& out, const Step& step) {
  return out << "logits " << text(step.logits) << ", top_p " << text(step.top_p) << ", draw "
             << text(step.draw);
}

std::ostream& operator<<(std::ostream& out, const Generation& generation) {
  return out << "step_logits " << text(generation.step_logits) << ", draws "
             << text(generation.draws) << ", top_p " << text(generation.top_p) << ", eos_token_id "
             << generation.eos_token_id << ", max_new_tokens " << generation.max_new_tokens;
}

}  // namespace nucert::property
