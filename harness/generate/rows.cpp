#include "harness/generate/rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

namespace nucert::harness {
namespace {

using reference::Mass;

template <class Make>
Sketch filled(std::size_t length, const Make& make) {
  Sketch logits(length);
  for (std::size_t i = 0; i < length; ++i) logits[i] = make(i);
  return logits;
}

// People's test rows, and quantised models, hold round numbers.
Mass maybe_round(double value, bool round) { return round ? std::round(value * 4) / 4 : value; }

Sketch levels(std::size_t length, Random& random) {
  const bool round = random.one_in(2);
  const double spread = random.log_uniform(0.2, 3);
  const Sketch values =
      filled(random.between(2, 2 + std::min<std::size_t>(length / 4, 30)),
             [&](std::size_t) { return maybe_round(spread * random.normal(), round); });
  return filled(length, [&](std::size_t) {
    const Mass value = random.pick(values);
    return value == 0 && random.one_in(2) ? -value : value;
  });
}

Sketch near_ties(std::size_t length, Dtype dtype, Random& random) {
  const double base = random.pick({0.0, 1.0, random.normal(), 5 * random.normal()});
  const double gap =
      std::max(std::abs(base), 0.01) *
      (random.one_in(4) ? 2 * roundoff(dtype) : random.log_uniform(2 * roundoff(dtype), 0.03));
  const std::size_t rungs = random.between(2, length + 1);
  return filled(length, [&](std::size_t) -> Mass {
    return random.one_in(8) ? base + random.normal()
                            : base + gap * static_cast<double>(random.below(rungs));
  });
}

Sketch decay(std::size_t length, Random& random) {
  const bool zipf = random.one_in(2);
  const double rate =
      zipf ? random.uniform(0.3, 3) : random.log_uniform(1, 45) / static_cast<double>(length);
  return filled(length, [&](std::size_t i) {
    return -rate * (zipf ? std::log1p(static_cast<double>(i)) : static_cast<double>(i));
  });
}

// Heavy tokens near 0, often tied, and a tail around `depth` below them.
Sketch head_and_tail(std::size_t length, double depth, Random& random) {
  const std::size_t heavy = random.between(1, random.one_in(2) ? 4 : 12);
  const double head_spread = random.one_in(4) ? 0 : random.log_uniform(0.2, 2);
  const bool round = random.one_in(2);
  const double tail_spread = random.pick({0.0, 0.1, 1.0});
  return filled(length, [&](std::size_t i) {
    return i < heavy          ? maybe_round(head_spread * random.normal(), round)
           : tail_spread == 0 ? -depth
                              : tail_spread * random.normal() - depth;
  });
}

Sketch ratios(std::size_t length, Random& random) {
  // Cutting 100 (or 10, or 16) into parts gives the probabilities that people type.
  const std::size_t whole = std::max(random.pick<std::size_t>({10, 16, 20, 100}), length);
  std::vector<std::size_t> parts(length, 1);
  for (std::size_t left = whole - length; left > 0;) {
    const std::size_t more = random.between(1, left);
    parts[random.below(length)] += more;
    left -= more;
  }
  return filled(length, [&](std::size_t i) { return std::log(static_cast<Mass>(parts[i])); });
}

Sketch extremes(std::size_t length, const Form& form, Random& random) {
  const double tiny = smallest_positive(form.dtype);
  const double huge = largest(form.dtype);
  const std::vector<double> all = {0.0,      -0.0,     tiny,   -tiny, smallest_normal(form.dtype),
                                   0x1p-52,  0x1p-24,  -1,     -16.6, -17.4,
                                   -36.7,    -37.5,    -87,    -88.8, -104,
                                   -708,     -745,     -745.2, -746,  -1e4,
                                   -1e9,     88.8,     710,    huge,  -huge,
                                   huge / 2, -huge / 2};
  const Sketch some = filled(random.between(2, 6), [&](std::size_t) { return random.pick(all); });
  return filled(length, [&](std::size_t) { return random.pick(some); });
}

Sketch sketch_of(Shape shape, std::size_t length, const Form& form, Random& random) {
  const double log_length = std::log(static_cast<double>(length));
  switch (shape) {
    case Shape::kGaussian: {
      const double spread =
          random.one_in(8) ? random.log_uniform(0.01, 40) : random.uniform(0.3, 3);
      return filled(length, [&](std::size_t) { return spread * random.normal(); });
    }
    case Shape::kEqual:
      return Sketch(length, random.pick({0.0, 1.0, -5.0, random.normal()}));
    case Shape::kLevels:
      return levels(length, random);
    case Shape::kNearTies:
      return near_ties(length, form.dtype, random);
    case Shape::kDecay:
      return decay(length, random);
    case Shape::kSparse:
      return head_and_tail(length, log_length + random.pick({25.0, 45.0, 120.0, 1000.0}), random);
    case Shape::kPlateau:
      return head_and_tail(length, log_length + random.uniform(-2, 5), random);
    case Shape::kRatios:
      return ratios(length, random);
    default:
      return extremes(length, form, random);
  }
}

void arrange(Sketch& logits, Order order, Random& random) {
  if (order == Order::kAscending) {
    std::sort(logits.begin(), logits.end());
  } else if (order == Order::kDescending) {
    std::sort(logits.begin(), logits.end(), std::greater<>());
  } else {
    random.shuffle(logits);
  }
  if (order != Order::kHeavyAtEdges) return;
  // The heaviest few move to awkward positions, the last ID among them.
  const std::size_t moved = std::min<std::size_t>(logits.size(), 4);
  const std::size_t to_last = random.below(moved);
  Sketch rest = logits;
  for (std::size_t rank = 0; rank < moved; ++rank) {
    const auto from =
        static_cast<std::size_t>(std::max_element(rest.begin(), rest.end()) - rest.begin());
    const std::size_t to =
        rank == to_last ? logits.size() - 1 : awkward_position(logits.size(), random);
    rest[from] = -INFINITY;
    if (std::isinf(rest[to])) continue;
    std::swap(logits[from], logits[to]);
    std::swap(rest[from], rest[to]);
  }
}

void move_to(Magnitude magnitude, Sketch& logits, const Form& form, double temperature,
             Random& random) {
  if (magnitude == Magnitude::kSmall || form.input == Input::kProbs) return;
  const double limit = std::max(form.logit_limit(temperature), 1.0);
  const double wanted = magnitude == Magnitude::kModelLike ? random.uniform(5, 60)
                        : magnitude == Magnitude::kWholeUlps
                            ? random.log_uniform(0.125, 16) / roundoff(form.arithmetic())
                        : magnitude == Magnitude::kOverflowing
                            ? random.pick({random.uniform(70, 130), random.uniform(700, 900),
                                           random.log_uniform(100, 1e5)})
                        : random.one_in(6)
                            ? limit
                            : random.log_uniform(std::min(1e4, limit),
                                                 random.one_in(2) ? std::min(limit, 1e20) : limit);
  const Mass offset = random.sign() * std::min(wanted, limit);
  // Far from zero a shift would merge the logits, so they are spread out in proportion.
  const bool spread = magnitude == Magnitude::kVast
                          ? !random.one_in(4)
                          : magnitude == Magnitude::kOverflowing && random.one_in(4);
  const Mass scale = spread ? std::abs(offset) * random.log_uniform(0.02, 1) : 1;
  const Mass top = *std::max_element(logits.begin(), logits.end());
  for (Mass& logit : logits) logit = std::max<Mass>((logit - top) * scale + offset, -limit);
}

void mask(Masking masking, Sketch& logits, Random& random) {
  const std::size_t length = logits.size();
  const std::size_t spared =
      masking == Masking::kEnds ? random.below(length) : awkward_position(length, random);
  const std::size_t first = random.below(spared + 1);
  const std::size_t last = random.between(spared, length - 1);
  const std::size_t surely =
      (spared + 1 + (random.one_in(2) ? length - 1 - spared : random.below(length))) % length;
  for (std::size_t id = 0; id < length; ++id) {
    const bool masked = masking == Masking::kFew    ? random.one_in(6)
                        : masking == Masking::kMost ? random.below(length) > 2 + length / 16
                        : masking == Masking::kEnds ? id < first || id > last
                                                    : true;
    if (id != spared && (masked || id == surely)) logits[id] = -INFINITY;
  }
}

// Keeps the tokens' order, and spreads them among masks or among tokens too light to matter.
Sketch padded(const Sketch& logits, const Form& form, double temperature, Random& random) {
  const std::size_t length = form.length_near(logits.size());
  const Mass top = *std::max_element(logits.begin(), logits.end());
  const Mass depth = random.pick({60, 120, 1000}) * std::max(temperature, 1.0) + std::abs(top) / 64;
  const bool masks = form.terms->has(Feature::kMasks) && random.one_in(2);
  Sketch row(length, masks ? -INFINITY : std::floor(top - depth));

  const std::size_t gaps = length - logits.size();
  const bool together = random.one_in(3);
  std::vector<std::size_t> gaps_before;
  while (gaps_before.size() < logits.size()) {
    gaps_before.push_back(together && !gaps_before.empty() ? gaps_before.back()
                                                           : awkward_position(gaps + 1, random));
  }
  std::sort(gaps_before.begin(), gaps_before.end());
  for (std::size_t i = 0; i < logits.size(); ++i) row[gaps_before[i] + i] = logits[i];
  return row;
}

}  // namespace

bool is_padded(const Recipe& recipe, const Form& form) {
  return form.length_near(recipe.length) > 4 * std::size_t{recipe.length} + 64 &&
         (recipe.structure != Structure::kStep || recipe.padded);
}

std::size_t awkward_position(std::size_t length, Random& random) {
  const std::size_t power = std::bit_floor(length) >> random.below(random.one_in(2) ? 2 : 12);
  const std::size_t from_end = length - 1 - random.below(std::min<std::size_t>(length, 70));
  return std::min(
      random.pick<std::size_t>({0, length - 1, from_end, power, power - 1, random.below(length)}),
      length - 1);
}

Values make_row(const Recipe& recipe, const Form& form, double temperature, Random& random) {
  const bool pads = is_padded(recipe, form);
  Sketch logits =
      sketch_of(recipe.shape, pads ? recipe.length : form.length_near(recipe.length), form, random);
  // Scaled by the temperature, a shape survives the division. An extreme one always needs that.
  if (temperature > 0 && temperature != 1 && !recipe.given_temperature &&
      (temperature < 0.05 || temperature > 20 ? !random.one_in(4) : random.one_in(2))) {
    for (Mass& logit : logits) logit *= temperature;
  }
  arrange(logits, recipe.order, random);
  move_to(recipe.magnitude, logits, form, temperature, random);
  const auto length = static_cast<int>(logits.size());
  for (const Edit edit : recipe.edits)
    logits[(edit.position % length + length) % length] = edit.logit;
  if (recipe.masking != Masking::kNone && form.terms->has(Feature::kMasks))
    mask(recipe.masking, logits, random);
  if (pads) logits = padded(logits, form, temperature, random);
  Values row = form.row_from(logits, temperature);
  // The tolerance grows by the sum's distance from 1, which in a narrow dtype would hide much.
  const bool coarse =
      form.input == Input::kProbs && roundoff(form.dtype) > roundoff(form.arithmetic());
  return coarse && !form.exact() && random.one_in(2) ? form.balanced(std::move(row)) : row;
}

Values make_tailed_row(std::size_t length, double tail_share, const Form& form, Random& random) {
  const std::size_t heavy = random.between(1, 4);
  const double spread = random.pick({0.0, 0.1, 0.3});
  const double depth = std::log(static_cast<double>(length) / static_cast<double>(heavy) *
                                (1 - tail_share) / tail_share);
  // The row is sent many times, and round numbers are quick to write and to read.
  Sketch logits = filled(length, [&](std::size_t i) {
    return std::round(64 * (spread * random.normal() - (i < heavy ? 0 : depth))) / 64;
  });
  random.shuffle(logits);
  return form.row_from(logits, 1);
}

Values make_unrounded_row(const Recipe& recipe, const Form& form, Random& random) {
  constexpr double kUnderflowing = -1024;
  Values paddings;
  if (form.terms->has(Feature::kMasks)) paddings.push_back(reference::mask_value(form.input));
  if (form.input == Input::kLogits && form.logit_limit(1) >= -kUnderflowing)
    paddings.push_back(kUnderflowing);

  std::size_t heavy =
      form.length_near(4) == 4 && (random.one_in(2) || form.length_near(2) > 2) ? 4 : 2;
  const std::size_t length = form.length_near(
      paddings.empty() || random.one_in(2) ? heavy : std::max<std::size_t>(recipe.length, heavy));
  if (length > 4 && random.one_in(2)) heavy = 4;
  if (paddings.empty() || length < heavy) return form.row_from(Sketch(length, 0), 1);
  Values row(length, random.pick(paddings));
  std::fill_n(row.begin(), heavy,
              form.input == Input::kLogits ? 0 : 1 / static_cast<double>(heavy));
  random.shuffle(row);
  return row;
}

}  // namespace nucert::harness
