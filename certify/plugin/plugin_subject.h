// A plugin as a Subject, called in this process.
#pragma once

#include <memory>
#include <string>

#include "certify/plugin/abi.h"

namespace nucert::harness {

class PluginSubject : public Subject {
 public:
  using MakeMemory = std::unique_ptr<InputMemory> (*)();

  // Throws InputError if the plugin does not describe itself.
  PluginSubject(std::unique_ptr<PluginAbi> abi, MakeMemory make_memory);

  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override;
  bool restart() override { return false; }

 private:
  std::unique_ptr<PluginAbi> abi_;
  MakeMemory make_memory_;
  Description description_;
};

// The plugin in a shared library, and the one that this program exports. Both throw InputError.
std::unique_ptr<PluginAbi> load_plugin(const std::string& path);
std::unique_ptr<PluginAbi> linked_plugin();

}  // namespace nucert::harness
