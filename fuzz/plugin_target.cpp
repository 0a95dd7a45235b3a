// A user's sampler, linked in through the plugin ABI. See nucert_add_fuzzer.
#include "certify/plugin/plugin_subject.h"
#include "fuzz/sampler_target.h"
#include "harness/model/choice.h"

namespace nucert::harness::fuzz {

// From plugin_terms.cpp.
extern const char* const kPluginLevel;
extern const char* const kPluginAllow;
extern const char* const kPluginInputs;

SamplerTarget make_sampler_target(const std::vector<std::string>& /*arguments*/) {
  return {.subject = std::make_unique<PluginSubject>(linked_plugin(), heap_memory),
          .level = choice<Level>("LEVEL", kPluginLevel),
          .allowed = choices<Departure>("ALLOW", kPluginAllow),
          .mix = {.kinds = choice<InputKinds>("INPUTS", kPluginInputs)}};
}

}  // namespace nucert::harness::fuzz
