// A plugin as a Subject, called in this process.
#pragma once

#include <memory>
#include <string>

#include "certify/plugin/input_memory.h"
#include "harness/model/subject.h"
#include "nucert/plugin.h"

namespace nucert::harness {

class PluginSubject : public Subject {
 public:
  using MakeMemory = std::unique_ptr<InputMemory> (*)();

  // Throws InputError if the plugin does not describe itself.
  PluginSubject(const nucert_plugin* plugin, MakeMemory make_memory);

  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override;
  bool restart() override { return false; }

 private:
  std::vector<Reply> answer_rows(std::span<const Case> requests, InputMemory& memory) const;
  Reply answer_steps(const Case& request, InputMemory& memory) const;

  const nucert_plugin* plugin_;
  MakeMemory make_memory_;
  Description description_;
};

// Throws InputError.
const nucert_plugin* load_plugin(const std::string& path);

}  // namespace nucert::harness
