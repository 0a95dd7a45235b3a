// A user's sampler, linked in through the plugin ABI. See nucert_add_fuzzer.
#include "certify/plugin/plugin_subject.h"
#include "fuzz/sampler_target.h"

namespace nucert::harness::fuzz {

SamplerTarget make_sampler_target(const std::vector<std::string>& /*arguments*/) {
  return {std::make_unique<PluginSubject>(nucert_plugin_v1(), heap_memory),
          parse_names<Level>(NUCERT_FUZZ_LEVEL).members().at(0),
          parse_names<Departure>(NUCERT_FUZZ_ALLOW)};
}

}  // namespace nucert::harness::fuzz
