// Calling a plugin through one version of nucert/plugin.h, and what the versions share.
#pragma once

#include <memory>

#include "certify/formats/protocol.h"
#include "certify/plugin/input_memory.h"
#include "harness/model/subject.h"
#include "nucert/plugin.h"

namespace nucert::harness {

class PluginAbi {
 public:
  virtual ~PluginAbi() = default;
  // Throws InputError.
  virtual Description describe() const = 0;
  // One request that takes a row, or the members of a batch.
  virtual std::vector<Reply> answer_rows(std::span<const Case> requests,
                                         InputMemory& memory) const = 0;
  virtual Reply answer_steps(const Case& request, InputMemory& memory) const = 0;
  virtual Reply answer_scenario(const Case& /*request*/, InputMemory& /*memory*/) const {
    return Reply::failure(Reply::Kind::kUnsupported, "this version of the ABI has no scenarios");
  }
};

// Both throw InputError.
std::unique_ptr<PluginAbi> plugin_abi(const nucert_plugin* plugin);
std::unique_ptr<PluginAbi> plugin_abi(const nucert_ops_v2* plugin);

// A loop that runs a little too far should be a wrong answer, not a corrupted heap.
inline constexpr std::size_t kSpareTokens = 64;
// A token that the plugin never wrote.
inline constexpr Id kUnwritten = -1;

template <class Plugin>
Description description_of(const Plugin& plugin) {
  EnumSet<Op> ops;
  ops.add_if(Op::kNucleus, plugin.nucleus != nullptr);
  ops.add_if(Op::kSample, plugin.sample != nullptr);
  ops.add_if(Op::kSampleSeeded, plugin.sample_seeded != nullptr);
  ops.add_if(Op::kGenerate, plugin.generate != nullptr);
  ops.add_if(Op::kGenerateSeeded, plugin.generate_seeded != nullptr);
  ops.add_if(Op::kBatch, plugin.batches != 0);
  if constexpr (requires { plugin.scenario; })
    ops.add_if(Op::kScenario, plugin.scenario != nullptr);
  return read_description(plugin.description == nullptr ? "{}" : plugin.description, ops);
}

struct PlacedSteps {
  std::vector<const void*> rows;
  std::vector<std::size_t> lengths;
};

InputMemory::Rows place_rows(std::span<const Case> requests, InputMemory& memory);
PlacedSteps place_steps(const Case& loop, InputMemory& memory);
// The draws of each request in turn, in one block.
const double* place_draws(std::span<const Case> requests, InputMemory& memory);

Reply reply_with(std::int32_t status, std::vector<Id> tokens);

}  // namespace nucert::harness
