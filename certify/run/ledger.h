// What a run has shown: for each property and each kind of case, how many cases passed, how many
// were excused, and how many failures stand. The verdict is a function of this alone. The ledgers
// of a run's jobs or shards add up to the ledger of the whole.
#pragma once

#include <array>
#include <cstdint>
#include <set>

#include "properties/properties.h"

namespace nucert::harness {

enum class Source { kGenerated, kStored, kRealRows, kUserRows };
inline constexpr std::size_t kSourceCount = 4;

struct SourceCounts {
  std::uint64_t sent = 0;
  std::uint64_t failed = 0;
  std::uint64_t unsupported = 0;
  std::uint64_t skipped = 0;  // They did not fit what the subject declares.
  std::uint64_t excused = 0;  // They failed, but only in ways that are waived.
};

// Cases that would have failed had a property been broken, and the random tokens in them.
struct Evidence {
  std::uint64_t cases = 0;
  std::uint64_t draws = 0;

  Evidence operator+(Evidence other) const { return {cases + other.cases, draws + other.draws}; }
  bool is_enough_for(Property property) const {
    return cases >= info(property).least_cases && draws >= info(property).least_draws;
  }
};

struct PropertyCounts {
  Evidence passed;
  // A waived fault spoiled these. They show that the property was reached, and not that it holds.
  Evidence excused;

  Evidence reached() const { return passed + excused; }
};

// For one cell of the coverage grid. Of its passed cases: the least tolerance, and the most error.
struct CellCounts {
  std::uint64_t passed = 0;
  std::uint64_t excused = 0;
  double tolerance = 0;
  double error = 0;

  void add(const CellCounts& other);
};

// The least and the most of some numbers.
struct Extent {
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  bool empty() const { return least > most; }
  void add(double value) { add({value, value}); }
  void add(Extent other) { *this = {std::min(least, other.least), std::max(most, other.most)}; }
};

// What the cases that were judged held, which may be less than the subject declares.
struct Sent {
  std::array<Extent, kLinkCount> settings;
  Extent lengths;
  std::set<std::size_t> listed_lengths;  // For a subject that takes only a few.
  Extent magnitudes;                     // Of the logits.
  EnumSet<Dtype> dtypes;
  EnumSet<Feature> scenario_features;  // A row of a batch that has no seed counts too.

  void add(const Case& request, const Description& subject);
  void add(const Sent& other);
};

// A report names this many of the cases that the user asked for and that were not judged.
inline constexpr std::size_t kMostNamed = 20;

inline constexpr std::size_t kLengthClasses = 25;

struct Ledger {
  static constexpr std::array<double, kLengthClasses> filled_with(double value) {
    std::array<double, kLengthClasses> values{};
    values.fill(value);
    return values;
  }

  std::uint64_t failures = 0;  // Those that no waiver excuses.
  std::set<std::string> used_waivers;
  std::array<PropertyCounts, kPropertyCount> properties{};
  std::array<CellCounts, kCellCount> cells{};
  std::array<SourceCounts, kSourceCount> sources{};
  std::uint64_t everyday_nuclei = 0;  // See Assessment::everyday_nucleus.
  HalvedRows halved;
  Sent sent;

  // What was asked and not judged.
  Extent unsupported_top_p;  // Of the everyday cases that the subject called unsupported.
  std::array<std::uint64_t, kLengthClasses> unsupported_by_length{};
  std::uint64_t longest_answered = 0;
  std::uint64_t longest_unsupported = 0;
  std::uint64_t unjudged_count = 0;
  std::vector<std::string> unjudged;

  // Measurements, which no verdict depends on.
  // Element i is for trials whose longest row has up to 2^i tokens; negative if there was none.
  std::array<double, kLengthClasses> error_by_length = filled_with(-1);
  double smallest_bias = 1;
  double smallest_bias_on_long_rows = 1;
  std::uint64_t largest_batch = 0;
  std::uint64_t watched = 0;  // Cases whose draw was watched.
  std::uint64_t unwatched =
      0;  // Those in which it could not be, whose tokens were counted instead.
  // The sets of departures that would explain every failure that stands.
  DepartureSets explaining_departures = DepartureSets().set();

  PropertyCounts& of(Property property) {
    return properties.at(static_cast<std::size_t>(property));
  }
  const PropertyCounts& of(Property property) const {
    return properties.at(static_cast<std::size_t>(property));
  }
  SourceCounts& from(Source source) { return sources.at(static_cast<std::size_t>(source)); }
  const SourceCounts& from(Source source) const {
    return sources.at(static_cast<std::size_t>(source));
  }
  SourceCounts total() const;
  double worst_error() const;

  void add(Source source, const Trial& trial, std::span<const Reply> replies,
           const Assessment& assessment, const Description& subject);
  void add_unjudged(const std::string& name, std::string_view why);
  void add(const Ledger& other);
};

}  // namespace nucert::harness
