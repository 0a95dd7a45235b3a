// The catalogue sampler that --subject=NAME gives, to measure what the fuzzers find. --list prints
// the faults, and --list=one-row those in the arithmetic and the boundaries of a single row.
#include <unistd.h>

#include <cstdio>
#include <set>

#include "fuzz/sampler_target.h"
#include "harness/catalogue/changes.h"

namespace nucert::harness::fuzz {
namespace {

// The other kinds are those of batches, loops, state between calls, and validation.
std::set<std::string> one_row_faults() {
  using namespace catalogue;
  std::set<std::string> names;
  for (const auto kind : {top_p_faults, ranking_faults, softmax_faults, draw_faults,
                          long_row_faults, min_p_faults, logit_bias_faults, penalty_faults,
                          history_faults, link_order_faults, log_probability_faults}) {
    for (const Fault& fault : kind()) {
      if (!fault.ops.has(Op::kBatch)) names.insert(fault.name);
    }
  }
  return names;
}

[[noreturn]] void list_faults(bool only_one_row) {
  const std::set<std::string> one_row = one_row_faults();
  for (const catalogue::Entry& entry : catalogue::entries()) {
    const std::string& name = entry.description.name;
    if (only_one_row && !one_row.contains(name.substr(0, name.find('/')))) continue;
    if (entry.faulty && entry.has_all_ops()) std::puts(name.c_str());
  }
  std::fflush(stdout);
  _exit(0);
}

}  // namespace

SamplerTarget make_sampler_target(const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    if (argument == "--list" || argument == "--list=one-row") list_faults(argument != "--list");
  }
  const std::string name = flag_value(arguments, "--subject").value_or("");
  const catalogue::Entry entry = catalogue::entry_named(name);
  return {catalogue::make_sampler(entry), entry.level};
}

}  // namespace nucert::harness::fuzz
