#include "certify/run/script_commands.h"

#include <algorithm>

#include <rapidcheck.h>
#include <rapidcheck/state.h>

namespace nucert::harness {
namespace {

// Enough for a slot to be filled, moved and filled again.
constexpr int kMostCommands = 14;

// What a client knows of the engine. It cannot know which requests have ended by themselves.
struct Client {
  std::size_t added = 0;
  std::vector<std::size_t> open;
  bool has_stepped = false;  // Since the last add.
};

using Script = std::vector<Event>;
using ScriptCommand = rc::state::Command<Client, Script>;

struct Add : ScriptCommand {
  std::size_t seed = *rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>());

  void apply(Client& client) const override {
    client.open.push_back(client.added++);
    client.has_stepped = false;
  }
  void run(const Client& /*client*/, Script& script) const override {
    script.push_back({Event::Kind::kAdd, seed});
  }
};

struct Advance : ScriptCommand {
  std::size_t steps = *rc::gen::element<std::size_t>(1, 1, 1, 2, 2, 3, 5);

  void checkPreconditions(const Client& client) const override { RC_PRE(client.added > 0U); }
  void apply(Client& client) const override { client.has_stepped = true; }
  void run(const Client& /*client*/, Script& script) const override {
    script.push_back({Event::Kind::kStep, steps});
  }
};

template <Event::Kind kKind>
struct Interrupt : ScriptCommand {
  explicit Interrupt(const Client& client) : request(*rc::gen::elementOf(client.open)) {}

  void checkPreconditions(const Client& client) const override {
    RC_PRE(std::ranges::count(client.open, request) > 0);
  }
  void apply(Client& client) const override {
    if (kKind == Event::Kind::kRemove) std::erase(client.open, request);
  }
  void run(const Client& /*client*/, Script& script) const override {
    script.push_back({kKind, request});
  }

  std::size_t request;
};

rc::Gen<std::shared_ptr<const ScriptCommand>> any_command(const Client& client) {
  using rc::state::gen::execOneOfWithArgs;
  using Remove = Interrupt<Event::Kind::kRemove>;
  using Preempt = Interrupt<Event::Kind::kPreempt>;
  if (client.open.empty()) return execOneOfWithArgs<Add>()(client);
  // A request that is interrupted before any step has little state to lose.
  if (!client.has_stepped)
    return execOneOfWithArgs<Add, Add, Add, Add, Advance, Advance, Advance, Advance, Advance,
                             Remove>()(client);
  return execOneOfWithArgs<Add, Add, Add, Advance, Remove, Remove, Preempt, Preempt>()(client);
}

}  // namespace

std::vector<Event> draw_commands(std::uint64_t seed) {
  static const auto generator = rc::state::gen::commands(Client(), &any_command);
  Script script;
  rc::state::runAll(generator(rc::Random(seed), kMostCommands - 1).value(), Client(), script);
  return script;
}

}  // namespace nucert::harness
