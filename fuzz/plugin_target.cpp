// A user's sampler, linked in through the plugin ABI. See nucert_add_fuzzer.
#include "certify/plugin/plugin_subject.h"
#include "fuzz/sampler_target.h"
#include "harness/model/choice.h"

namespace nucert::harness::fuzz {

SamplerTarget make_sampler_target(const std::vector<std::string>& /*arguments*/) {
  return {.subject = std::make_unique<PluginSubject>(linked_plugin(), heap_memory),
          .level = choice<Level>("LEVEL", NUCERT_FUZZ_LEVEL),
          .allowed = choices<Departure>("ALLOW", NUCERT_FUZZ_ALLOW),
          .inputs = choice<InputKinds>("INPUTS", NUCERT_FUZZ_INPUTS)};
}

}  // namespace nucert::harness::fuzz
