// The numbered trials of a run. Each is a pure function of its number, so jobs and shards divide
// the same trials, and none needs to be stored.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "certify/run/families.h"
#include "certify/run/ledger.h"

namespace nucert::harness {

// Rows are read when they are needed, so that a large file is never held as doubles.
struct GivenRows {
  std::size_t count = 0;
  std::function<Values(std::size_t)> row;
};

struct Material {
  std::vector<Trial> stored;
  GivenRows real_rows;
  GivenRows user_rows;
  std::vector<std::string> stored_names;  // In a replay, one for each stored trial.
};

struct Planned {
  Source source;
  std::optional<Trial> trial;  // Empty if the subject cannot take it.
  // Set if the user asked for this very trial, so that it must be judged.
  std::string name;
  bool partial = false;  // The subject cannot take some of its cases.
};

class Plan {
 public:
  // A certification: generated trials and the material, evenly mixed. Those of a smoke test come
  // first, so that a common fault shows within a few hundred cases.
  Plan(Terms terms, Effort effort, std::uint64_t seed, Material material);
  // A replay: these trials alone, in order.
  Plan(Terms terms, std::vector<Trial> stored, std::vector<std::string> names = {});
  // Trials that were generated for these terms elsewhere, in order and as they are.
  static Plan of_generated(Terms terms, std::vector<Trial> trials);

  const Terms& terms() const { return terms_; }
  std::uint64_t size() const { return size_; }
  // With `unwatched`, it is what a subject whose tokens can only be counted would get in its place.
  Planned at(std::uint64_t index, bool unwatched = false) const;
  // Up to so many of the user's rows, or else of the real ones, evenly spaced.
  std::vector<Values> some_rows(std::size_t most) const;

 private:
  struct Part {
    Source source;
    const Family* family;
    std::uint64_t first;
    std::uint64_t count;
  };
  // Its trials are taken in steps of `stride`.
  struct Phase {
    std::vector<Part> parts;
    std::uint64_t size = 0;
    std::uint64_t stride = 1;
  };

  // The first `early` of these trials go in the first phase.
  void add(Source source, const Family* family, std::uint64_t early, std::uint64_t count);
  Planned stored(std::uint64_t ordinal, const Terms& terms) const;
  Planned on_given_row(Source source, std::uint64_t ordinal, const Terms& terms) const;

  Terms terms_;
  Effort effort_ = Effort::kStandard;
  std::uint64_t seed_ = 0;
  Material material_;
  std::array<Phase, 2> phases_;
  std::uint64_t size_ = 0;
  bool stored_are_generated_ = false;
};

}  // namespace nucert::harness
