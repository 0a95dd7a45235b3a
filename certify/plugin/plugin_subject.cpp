#include "certify/plugin/plugin_subject.h"

#include <dlfcn.h>

#include <algorithm>

#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "harness/model/native_row.h"

namespace nucert::harness {
namespace {

// A loop that runs a little too far should be a wrong answer, not a corrupted heap.
constexpr std::size_t kSpareTokens = 64;
// A token that the plugin never wrote.
constexpr Id kUnwritten = -1;

nucert_settings native(const Settings& settings) {
  return {settings.top_p, settings.temperature, settings.top_k};
}

const double* place_draws(std::span<const Case> requests, InputMemory& memory) {
  const std::size_t row_bytes = requests.front().draws.size() * sizeof(double);
  const auto fill = [&](std::size_t, std::byte* out) {
    for (std::size_t row = 0; row < requests.size(); ++row)
      write_native(requests[row].draws, Dtype::kF64, out + row * row_bytes);
  };
  return reinterpret_cast<const double*>(memory.place(1, requests.size() * row_bytes, fill).data);
}

Reply reply_with(std::int32_t status, std::vector<Id> tokens) {
  if (status == NUCERT_ANSWERED) return Reply::answer(std::move(tokens));
  if (status == NUCERT_UNSUPPORTED)
    return Reply::failure(Reply::Kind::kUnsupported, "NUCERT_UNSUPPORTED");
  return Reply::failure(Reply::Kind::kError, status == NUCERT_REFUSED
                                                 ? "NUCERT_REFUSED"
                                                 : "status " + std::to_string(status));
}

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

}  // namespace

PluginSubject::PluginSubject(const nucert_plugin* plugin, MakeMemory make_memory)
    : plugin_(plugin), make_memory_(make_memory) {
  if (plugin == nullptr) throw InputError("nucert_plugin_v1 returned NULL");
  EnumSet<Op> ops;
  ops.add_if(Op::kNucleus, plugin->nucleus != nullptr);
  ops.add_if(Op::kSample, plugin->sample != nullptr);
  ops.add_if(Op::kSampleSeeded, plugin->sample_seeded != nullptr);
  ops.add_if(Op::kGenerate, plugin->generate != nullptr);
  ops.add_if(Op::kGenerateSeeded, plugin->generate_seeded != nullptr);
  ops.add_if(Op::kBatch, plugin->batches != 0);
  description_ = read_description(plugin->description == nullptr ? "{}" : plugin->description, ops);
}

Reply PluginSubject::answer(const Case& request) {
  if (!is_declared(request, description_))
    return Reply::failure(Reply::Kind::kUnsupported, "the plugin does not declare this");
  const std::unique_ptr<InputMemory> memory = make_memory_();
  Reply reply;
  if (request.op == Op::kBatch) {
    reply.replies = answer_rows(request.requests, *memory);
  } else {
    reply = request.generates() ? answer_steps(request, *memory)
                                : answer_rows(request.members(), *memory).front();
  }
  reply.input_changed = memory->was_written();
  reply.read_past_end = memory->was_overrun();
  return reply;
}

std::vector<Reply> PluginSubject::answer_rows(std::span<const Case> requests,
                                              InputMemory& memory) const {
  const Case& first = requests.front();
  const std::size_t length = first.rows.front().size();
  const std::size_t width = byte_width(first.dtype);
  const InputMemory::Rows rows =
      memory.place(requests.size(), length * width, [&](std::size_t row, std::byte* out) {
        write_native(requests[row].rows.front(), first.dtype, out);
      });
  std::vector<nucert_settings> settings;
  std::vector<std::uint32_t> seeds;
  for (const Case& request : requests) {
    settings.push_back(native(request.settings));
    seeds.push_back(static_cast<std::uint32_t>(request.seed));
  }
  std::vector<std::int32_t> status(requests.size(), NUCERT_ANSWERED);
  // The ABI's constants are in the order of the enumerators.
  const nucert_batch batch{rows.data,
                           requests.size(),
                           length,
                           rows.stride / width,
                           static_cast<std::int32_t>(first.dtype),
                           static_cast<std::int32_t>(first.settings.input),
                           static_cast<std::int32_t>(first.settings.scan),
                           settings.data(),
                           status.data()};

  const std::size_t count = first.tokens_due();
  std::vector<Id> tokens(requests.size() * count + kSpareTokens, kUnwritten);
  std::vector<std::uint8_t> kept(first.op == Op::kNucleus ? requests.size() * length + kSpareTokens
                                                          : 0);
  if (first.op == Op::kNucleus) plugin_->nucleus(&batch, kept.data());
  if (first.op == Op::kSample)
    plugin_->sample(&batch, place_draws(requests, memory), count, tokens.data());
  if (first.op == Op::kSampleSeeded)
    plugin_->sample_seeded(&batch, seeds.data(), count, tokens.data());

  std::vector<Reply> replies;
  for (std::size_t row = 0; row < requests.size(); ++row) {
    std::vector<Id> answer(tokens.data() + row * count, tokens.data() + (row + 1) * count);
    for (std::size_t id = 0; first.op == Op::kNucleus && id < length; ++id) {
      if (kept[row * length + id] != 0) answer.push_back(static_cast<Id>(id));
    }
    replies.push_back(reply_with(status[row], std::move(answer)));
  }
  return replies;
}

Reply PluginSubject::answer_steps(const Case& request, InputMemory& memory) const {
  std::vector<const void*> rows;
  std::vector<std::size_t> lengths;
  for (const Values& row : request.rows) {
    rows.push_back(
        memory
            .place(1, row.size() * byte_width(request.dtype),
                   [&](std::size_t, std::byte* out) { write_native(row, request.dtype, out); })
            .data);
    lengths.push_back(row.size());
  }
  std::int32_t status = NUCERT_ANSWERED;
  const nucert_steps steps{rows.data(),
                           lengths.data(),
                           rows.size(),
                           static_cast<std::int32_t>(request.dtype),
                           static_cast<std::int32_t>(request.settings.scan),
                           native(request.settings),
                           request.eos_token_id,
                           request.max_new_tokens,
                           &status};
  std::vector<Id> tokens(rows.size() + kSpareTokens, kUnwritten);
  const std::size_t count =
      request.seeded() ? plugin_->generate_seeded(&steps, static_cast<std::uint32_t>(request.seed),
                                                  tokens.data())
                       : plugin_->generate(&steps, place_draws(request.members(), memory),
                                           request.draws.size(), tokens.data());
  tokens.resize(std::min(count, tokens.size()));
  return reply_with(status, std::move(tokens));
}

const nucert_plugin* load_plugin(const std::string& path) {
  // Without a slash, dlopen would search the library path and not this folder.
  void* const library =
      dlopen((path.find('/') == std::string::npos ? "./" + path : path).c_str(), RTLD_NOW);
  if (library == nullptr) throw InputError(std::string("cannot load the plugin: ") + dlerror());
  void* const entry = dlsym(library, "nucert_plugin_v1");
  if (entry == nullptr)
    throw InputError(path + " does not export nucert_plugin_v1 (see nucert/plugin.h)");
  return reinterpret_cast<decltype(&nucert_plugin_v1)>(entry)();
}

}  // namespace nucert::harness
