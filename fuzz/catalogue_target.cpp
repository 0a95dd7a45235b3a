// The catalogue sampler that --subject=NAME gives, to measure what the fuzzers find. --list prints
// the faults.
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "fuzz/sampler_target.h"
#include "harness/catalogue/catalogue.h"

namespace nucert::harness::fuzz {

SamplerTarget make_sampler_target(const std::vector<std::string>& arguments) {
  if (std::find(arguments.begin(), arguments.end(), "--list") == arguments.end()) {
    const std::string name = flag_value(arguments, "--subject").value_or("");
    return {catalogue::make_sampler(name), catalogue::entry_named(name).level};
  }
  for (const catalogue::Entry& entry : catalogue::entries()) {
    if (entry.faulty && entry.has_all_ops()) std::puts(entry.description.name.c_str());
  }
  std::fflush(stdout);
  _exit(0);
}

}  // namespace nucert::harness::fuzz
