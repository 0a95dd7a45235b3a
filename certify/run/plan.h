// The numbered trials of a run. Each is a pure function of its number, so jobs and shards divide
// the same trials, and none needs to be stored.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "certify/run/families.h"
#include "certify/run/tally.h"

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
};

struct Planned {
  Source source;
  std::optional<Trial> trial;  // Empty if the subject cannot take it.
};

class Plan {
 public:
  // A certification: generated trials and the material, evenly mixed.
  Plan(Terms terms, Effort effort, std::uint64_t seed, Material material);
  // A replay: these trials alone, in order.
  Plan(Terms terms, std::vector<Trial> stored);

  const Terms& terms() const { return terms_; }
  std::uint64_t size() const { return size_; }
  Planned at(std::uint64_t index) const;

 private:
  struct Part {
    Source source;
    std::size_t family;
    std::uint64_t count;
  };

  void add(Source source, std::size_t family, std::uint64_t count);
  std::optional<Trial> make(const Part& part, std::uint64_t ordinal) const;

  Terms terms_;
  Effort effort_ = Effort::kStandard;
  std::uint64_t seed_ = 0;
  Material material_;
  std::vector<Part> parts_;
  std::uint64_t size_ = 0;
  std::uint64_t stride_ = 1;
};

}  // namespace nucert::harness
