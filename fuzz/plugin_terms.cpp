// The arguments of one nucert_add_fuzzer. Only this file is compiled again for each fuzzer.
namespace nucert::harness::fuzz {

extern const char* const kPluginLevel = NUCERT_FUZZ_LEVEL;
extern const char* const kPluginAllow = NUCERT_FUZZ_ALLOW;
extern const char* const kPluginInputs = NUCERT_FUZZ_INPUTS;

}  // namespace nucert::harness::fuzz
