#include "certify/plugin/plugin_subject.h"

#include <dlfcn.h>

#include <algorithm>

#include "certify/formats/input_error.h"

namespace nucert::harness {
namespace {

bool is_declared(const Case& request, const Description& subject) {
  const Case& first = request.members().front();
  return subject.ops.has(request.op) &&
         std::all_of(request.members().begin(), request.members().end(), [&](const Case& member) {
           return subject.ops.has(member.op) && subject.dtypes.has(member.dtype) &&
                  subject.inputs.has(member.settings.input) && member.dtype == first.dtype &&
                  member.settings.input == first.settings.input &&
                  member.settings.scan == first.settings.scan;
         });
}

std::unique_ptr<PluginAbi> plugin_in(void* library, const std::string& name) {
  if (void* const entry = dlsym(library, "nucert_plugin_v2"))
    return plugin_abi(reinterpret_cast<decltype(&nucert_plugin_v2)>(entry)());
  if (void* const entry = dlsym(library, "nucert_plugin_v1"))
    return plugin_abi(reinterpret_cast<decltype(&nucert_plugin_v1)>(entry)());
  throw InputError(name +
                   " does not export nucert_plugin_v1 or nucert_plugin_v2 (see nucert/plugin.h)");
}

}  // namespace

PluginSubject::PluginSubject(std::unique_ptr<PluginAbi> abi, MakeMemory make_memory)
    : abi_(std::move(abi)), make_memory_(make_memory), description_(abi_->describe()) {}

Reply PluginSubject::answer(const Case& request) {
  if (!is_declared(request, description_))
    return Reply::failure(Reply::Kind::kUnsupported, "the plugin does not declare this");
  const std::unique_ptr<InputMemory> memory = make_memory_();
  // Its tables are a model, and no input of the sampler, so they are not watched.
  if (request.op == Op::kScenario) return abi_->answer_scenario(request, *memory);
  Reply reply;
  if (request.op == Op::kBatch) {
    reply.replies = abi_->answer_rows(request.requests, *memory);
  } else {
    reply = request.generates() ? abi_->answer_steps(request, *memory)
                                : abi_->answer_rows(request.members(), *memory).front();
  }
  reply.input_changed = memory->was_written();
  reply.read_past_end = memory->was_overrun();
  return reply;
}

std::unique_ptr<PluginAbi> load_plugin(const std::string& path) {
  // Without a slash, dlopen would search the library path and not this folder.
  void* const library =
      dlopen((path.find('/') == std::string::npos ? "./" + path : path).c_str(), RTLD_NOW);
  if (library == nullptr) throw InputError(std::string("cannot load the plugin: ") + dlerror());
  return plugin_in(library, path);
}

std::unique_ptr<PluginAbi> linked_plugin() { return plugin_in(RTLD_DEFAULT, "this program"); }

}  // namespace nucert::harness
