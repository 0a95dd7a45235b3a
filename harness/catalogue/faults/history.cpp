// Faults in which tokens a penalty reads.
#include <utility>

#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Property;

Change altering(const Parts::Stage& change) { return following(&Parts::read_history, change); }

Change reading(Reads HistoryRules::*penalty, Reads reads) {
  return reading_input([=](Work& work) { work.settings.history.*penalty = reads; });
}

Change widening_window(std::int64_t extra) {
  return reading_input([extra](Work& work) { work.settings.history.window += extra; });
}

// A window that the sampler does not declare.
Change holding(std::int64_t tokens) {
  return reading_input([tokens](Work& work) { work.settings.history.window = tokens; });
}

// Reads the whole history, and leaves it to `cut` to apply the window.
Change windowing(const std::function<void(Work&, std::ptrdiff_t window)>& cut) {
  return [cut](Parts& parts) {
    parts.read_history = [cut, read = parts.read_history](Work& work) {
      const std::int64_t window = std::exchange(work.settings.history.window, 0);
      read(work);
      work.settings.history.window = window;
      if (std::ssize(work.history) > window) cut(work, window);
    };
  };
}

// A token that leaves the window loses its whole count, though later copies are still inside.
void evict_every_copy(Work& work, std::ptrdiff_t window) {
  std::vector<Id> held;
  for (std::ptrdiff_t place = 0; place < std::ssize(work.history); ++place) {
    if (place >= window) std::erase(held, work.history[place - window]);
    held.push_back(work.history[place]);
  }
  work.history = held;
}

void window_each_part(Work& work, std::ptrdiff_t window) {
  work.history.clear();
  for (const std::vector<Id>* part : {&work.settings.prompt_tokens, &work.settings.output_tokens})
    work.history.insert(work.history.end(), part->end() - std::min(window, std::ssize(*part)),
                        part->end());
}

Change remembering(const std::function<void(Settings&, Id)>& remember) {
  return [remember](Parts& parts) { parts.remember = remember; };
}

// With overlapped scheduling, a token reaches the history one step late.
void remember_a_step_late(Parts& parts) {
  const auto pending = std::make_shared<std::optional<Id>>();
  parts.remember = [pending](Settings& settings, Id token) {
    if (const std::optional<Id> late = std::exchange(*pending, token))
      settings.output_tokens.push_back(*late);
  };
  parts.loop = [pending, loop = parts.loop](const Case& request, const Parts::TokenAt& token_at) {
    pending->reset();
    return loop(request, token_at);
  };
}

// New tokens are counted, but those that leave the window are never taken off.
void grow_window(Settings& settings, Id token) {
  settings.output_tokens.push_back(token);
  ++settings.history.window;
}

}  // namespace

Faults history_faults() {
  return declaring(
      like(kDefaultChain),
      {
          {"presence-counts-prompt", kAnyOp, reading(&HistoryRules::presence_penalty, Reads::kAll),
           kPresencePenalty},
          {"frequency-counts-prompt", kAnyOp,
           reading(&HistoryRules::frequency_penalty, Reads::kAll), kFrequencyPenalty},
          {"repetition-skips-prompt", kAnyOp,
           reading(&HistoryRules::repetition_penalty, Reads::kOutput), kRepetitionPenalty},
          {"repetition-counts-prompt", kAnyOp,
           reading(&HistoryRules::repetition_penalty, Reads::kAll), kRepetitionPenalty,
           like(engine_preset("sglang"))},
          {"prompt-waits-for-output", kAnyOp, altering([](Work& work) {
             if (work.settings.output_tokens.empty()) work.history.clear();
           }),
           kRepetitionPenalty},
          // It is taken for a beginning-of-sequence token.
          {"history-skips-first-of-prompt", kAnyOp, reading_input([](Work& work) {
             if (!work.settings.prompt_tokens.empty()) work.settings.prompt_tokens.front() = -1;
           }),
           kRepetitionPenalty},
          {"history-skips-newest", kAnyOp, altering([](Work& work) {
             if (!work.history.empty()) work.history.pop_back();
           })},
          // It is taken for padding.
          {"history-skips-token-0", kAnyOp,
           altering([](Work& work) { std::erase(work.history, 0); })},
          {"history-skips-last-token", kAnyOp,
           altering([](Work& work) { std::erase(work.history, std::ssize(work.row) - 1); })},
          {"history-clamps-ids", kAnyOp, altering([](Work& work) {
             for (Id& id : work.history) id = std::min(id, std::ssize(work.row) - 1);
           })},
          {"history-wraps-negative-ids", kAnyOp, altering([](Work& work) {
             for (Id& id : work.history) id += id < 0 ? std::ssize(work.row) : 0;
           })},
          {"history-ids-in-16-bits",
           kAnyOp,
           altering([](Work& work) {
             for (Id& id : work.history) id = work.has_token(id) ? id & 0xFFFF : id;
           }),
           {},
           {},
           {.least_row = 65537}},
          // A bit mask of the tokens seen has one word too few when the length is no multiple
          // of 32.
          {"history-mask-lacks-last-word",
           kAnyOp,
           altering([](Work& work) {
             const auto covered =
                 static_cast<Id>(std::max(work.row.size() / kWarp, std::size_t{1}) * kWarp);
             std::erase_if(work.history, [&](Id id) { return id >= covered; });
           }),
           {},
           {},
           {.least_row = kWarp + 1}},
          {"hidden-window-of-64", kAnyOp, holding(64)},
          {"hidden-window-of-1024", kAnyOp, holding(1024)},
          {"window-ignored", kAnyOp, holding(0), {}, like(engine_preset("llama.cpp"))},
          {"window-one-too-long", kAnyOp, widening_window(1), {}, like(engine_preset("llama.cpp"))},
          {"window-one-too-short", kAnyOp, widening_window(-1), {}, like(engine_preset("mlx-lm"))},
          {"window-keeps-oldest",
           kAnyOp,
           windowing([](Work& work, std::ptrdiff_t window) { work.history.resize(window); }),
           {},
           like(engine_preset("mlx-lm"))},
          {"window-evicts-every-copy",
           kAnyOp,
           windowing(evict_every_copy),
           {},
           like(engine_preset("llama.cpp"))},
          {"window-for-prompt-and-output-apart",
           kAnyOp,
           windowing(window_each_part),
           {},
           like(engine_preset("mlx-lm"))},
          {"window-only-for-repetition",
           kAnyOp,
           preceding(&Parts::read_history,
                     [](Work& work) {
                       if (work.link != Link::kRepetitionPenalty) work.settings.history.window = 0;
                     }),
           {},
           like(engine_preset("llama.cpp"))},
          {"new-token-not-counted", kLoopOps, remembering([](Settings&, Id) {})},
          {"new-token-counted-twice", kLoopOps, remembering([](Settings& settings, Id token) {
             settings.output_tokens.insert(settings.output_tokens.end(), 2, token);
           }),
           kFrequencyPenalty},
          {"new-token-joins-prompt", kLoopOps, remembering([](Settings& settings, Id token) {
             settings.prompt_tokens.push_back(token);
           })},
          {"new-token-counted-late", kLoopOps, remember_a_step_late},
          {"window-does-not-slide",
           kLoopOps,
           remembering(grow_window),
           {},
           like(engine_preset("llama.cpp"))},
      });
}

}  // namespace nucert::harness::catalogue
