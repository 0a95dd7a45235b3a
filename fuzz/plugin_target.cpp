// A user's sampler, linked in through the plugin ABI. See nucert_add_fuzzer.
#include "certify/plugin/plugin_subject.h"
#include "fuzz/sampler_target.h"
#include "harness/model/choice.h"

namespace nucert::harness::fuzz {

SamplerTarget make_sampler_target(const std::vector<std::string>& /*arguments*/) {
  return {std::make_unique<PluginSubject>(plugin_abi(nucert_plugin_v1()), heap_memory),
          choice<Level>("LEVEL", NUCERT_FUZZ_LEVEL),
          choices<Departure>("ALLOW", NUCERT_FUZZ_ALLOW)};
}

}  // namespace nucert::harness::fuzz
