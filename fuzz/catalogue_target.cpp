// The catalogue sampler that --subject=NAME gives, to measure what the fuzzers find. --list prints
// the faults.
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "fuzz/sampler_target.h"
#include "properties/catalogue/catalogue.h"

namespace nucert::harness::fuzz {

SamplerTarget make_sampler_target(const std::vector<std::string>& arguments) {
  const std::string name = flag_value(arguments, "--subject").value_or("");
  const bool list = std::find(arguments.begin(), arguments.end(), "--list") != arguments.end();
  for (const catalogue::Guise& guise : catalogue::guises()) {
    if (guise.description.name == name)
      return {std::make_unique<catalogue::PlainSampler>(guise.description, guise.change),
              guise.level};
    if (list && guise.faulty && guise.has_all_ops()) std::puts(guise.description.name.c_str());
  }
  if (!list) throw std::invalid_argument("--subject=NAME must name a sampler of the catalogue");
  std::fflush(stdout);
  _exit(0);
}

}  // namespace nucert::harness::fuzz
