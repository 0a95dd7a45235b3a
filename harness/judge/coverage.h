// The grid of everyday cases: row length by nucleus size by settings. A certificate needs a sharp,
// passing case in every cell that the subject can be asked about.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "harness/model/subject.h"

namespace nucert::harness {

class PassedStep;
class StepJudge;

// The least size in each class. The lengths part short rows, mid-sized ones, and the vocabularies
// of GPT-2, Llama 3 and Gemma. The nuclei part the usual sizes of shortlists.
inline constexpr std::array<std::size_t, 5> kLengthClassStarts = {1, 1025, 16385, 100000, 200000};
inline constexpr std::array<std::size_t, 6> kNucleusClassStarts = {1, 2, 17, 129, 1025, 8193};

struct Cell {
  // The last of these that is on, of the links that the subject does not force.
  enum class Links : std::uint8_t { kPlain, kTemperature, kTopK, kFurther };

  std::uint8_t length;
  std::uint8_t nucleus;
  Links links;

  static constexpr std::size_t kLinkClasses = 4;
  std::size_t index() const {
    return (length * kNucleusClassStarts.size() + nucleus) * kLinkClasses +
           static_cast<std::size_t>(links);
  }
  static Cell at(std::size_t index);
  // "rows of 100000 to 199999 tokens, a nucleus of 17 to 128, with top_k".
  std::string text() const;
};
inline constexpr std::size_t kCellCount =
    kLengthClassStarts.size() * kNucleusClassStarts.size() * Cell::kLinkClasses;

struct CellPassed {
  Cell cell;
  double tolerance;  // The largest error in a cumulative probability that would have passed.
  double error;      // The error that was measured.
};

// The cell of a step with everyday settings, if its tolerance is narrow enough to count.
std::optional<Cell> cell_of(const StepJudge& judge);

// The lengths in a class that the subject takes: the least and the most, or nothing.
std::optional<std::pair<std::size_t, std::size_t>> lengths_in(std::size_t length_class,
                                                              const Description& subject);
// How many tokens may weigh anything before rounding makes a case too loose to count.
double most_heavy_tokens(Dtype arithmetic, const Terms& terms);
// The largest nucleus that a sharp case on a row of this length can have.
std::size_t widest_nucleus(std::size_t length, const Terms& terms);
std::vector<Cell> cells_for(const Terms& terms);

// From 0.1 to 0.99, with room for their rounding to any type.
inline bool is_everyday_top_p(double top_p) { return top_p >= 0.09 && top_p <= 0.995; }
// Whether a request is so ordinary that no sampler which declares its form has cause to refuse it.
bool is_everyday(const Case& request, const Description& subject);

// The top_p values that people use. Only those that the subject takes are given.
Values everyday_top_p(const Description& subject);

}  // namespace nucert::harness
