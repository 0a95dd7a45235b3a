#include "harness/shrink/scenarios.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/links/links.h"
#include "harness/shrink/simpler.h"

namespace nucert::harness {
namespace {

// Neighbouring steps become one event, and steps at either end of a script change nothing.
void tidy(std::vector<Event>& script) {
  std::vector<Event> tidied;
  for (const Event event : script) {
    const bool step = event.kind == Event::Kind::kStep;
    if (step && !tidied.empty() && tidied.back().kind == Event::Kind::kStep) {
      tidied.back().number += event.number;
    } else if (!step || (event.number > 0 && !tidied.empty())) {
      tidied.push_back(event);
    }
  }
  if (!tidied.empty() && tidied.back().kind == Event::Kind::kStep) tidied.pop_back();
  script = std::move(tidied);
}

// The same scenario over only these tokens, which are in increasing order and are numbered afresh.
void keep_tokens(Case& scenario, const std::vector<Id>& kept) {
  const auto renumbered = [&](const std::vector<Id>& tokens) {
    std::vector<Id> left;
    for (const Id token : tokens) {
      const auto found = std::ranges::find(kept, token);
      if (found != kept.end()) left.push_back(found - kept.begin());
    }
    return left;
  };
  const auto reindex = [&]<class Entry>(std::vector<Entry>& table, const auto& narrowed) {
    std::vector<Entry> entries;
    for (const Id token : table.empty() ? std::vector<Id>() : kept)
      entries.push_back(narrowed(reference::entry_after(table, token)));
    if (!entries.empty() && std::ranges::count(entries, entries.front()) == std::ssize(entries))
      entries.resize(1);
    table = std::move(entries);
  };
  const auto narrowed_row = [&](const Values& row) {
    Values left;
    for (const Id token : kept) left.push_back(row[token]);
    return left;
  };
  reindex(scenario.rows, narrowed_row);
  reindex(scenario.scenario.draft_rows, narrowed_row);
  for (ScenarioRequest& request : scenario.scenario.requests) {
    Constraints& constraints = request.constraints;
    std::vector<Id>& prompt = request.settings.prompt_tokens =
        renumbered(request.settings.prompt_tokens);
    if (prompt.empty()) prompt = {0};
    std::erase_if(request.settings.logit_bias,
                  [&](const Bias& entry) { return renumbered({entry.token}).empty(); });
    for (Bias& entry : request.settings.logit_bias) entry.token = renumbered({entry.token}).front();
    const std::vector<Id> eos = renumbered({constraints.eos_token_id});
    constraints.eos_token_id = eos.empty() ? -1 : eos.front();
    constraints.stop_token_ids = renumbered(constraints.stop_token_ids);
    std::erase_if(constraints.bad_words, [&](const std::vector<Id>& word) {
      return renumbered(word).size() < word.size();
    });
    for (std::vector<Id>& word : constraints.bad_words) word = renumbered(word);
    reindex(constraints.grammar, renumbered);
  }
}

// Taking out drafts or neighbours changes which random tokens come, and a fault that needs neither
// may then be missed by luck. So later tries have other seeds, and more tokens.
constexpr std::int64_t kTriesAtChance = 4;

void give_another_chance(Scenario& scenario, std::int64_t luck) {
  for (ScenarioRequest& request : scenario.requests) {
    if (request.seed) *request.seed ^= luck;
    if (!request.settings.greedy() && request.max_new_tokens < 256) request.max_new_tokens <<= luck;
  }
}

class ScenarioShrinker {
 public:
  ScenarioShrinker(const Trial& trial, std::size_t index, const Attempt& attempt)
      : trial_(trial), index_(index), attempt_(attempt) {}

  void run() {
    drop_dead_tokens();
    // Each later try costs as many tokens as are left, so those go first.
    while (edit_models([](Case& one) {
      for (ScenarioRequest& request : one.scenario.requests) {
        if (request.max_new_tokens > 16) request.max_new_tokens /= 4;
        request.constraints.min_tokens =
            std::min(request.constraints.min_tokens, request.max_new_tokens);
      }
    })) {
    }
    for (std::int64_t luck = 0; luck < kTriesAtChance && scenario().draft_tokens > 0; ++luck) {
      edit_models([&](Case& one) {
        one.scenario = {one.scenario.requests, one.scenario.script};
        give_another_chance(one.scenario, luck);
      });
    }
    drop_requests();
    shorten_script();
    for (std::size_t request = 0; request < scenario().requests.size(); ++request)
      simplify_request(request);
    simplify_model();
  }

 private:
  const Scenario& scenario() const { return trial_[index_].scenario; }
  std::size_t length() const { return trial_[index_].rows.front().size(); }

  template <class Edit>
  bool edit_script(const Edit& edit) {
    return attempt_([&](Trial& trial) {
      edit(trial[index_].scenario);
      tidy(trial[index_].scenario.script);
    });
  }

  template <class Edit>
  bool edit_models(const Edit& edit) {
    return attempt_([&](Trial& trial) {
      for (Case& one : trial) {
        if (one.op == Op::kScenario && one.rows == trial_[index_].rows) edit(one);
      }
    });
  }

  template <class Edit>
  bool edit_request(std::size_t request, const Edit& edit) {
    return edit_models([&](Case& one) {
      for (ScenarioRequest& other : one.scenario.requests) {
        if (other == scenario().requests[request]) edit(other);
      }
    });
  }

  // Lowers a number to `least` or by halves or by ones, for as long as the failure allows.
  template <class Set>
  static void lower(std::int64_t value, std::int64_t least, const Set& set) {
    if (value <= least || set(least)) return;
    for (std::int64_t step = (value - least) / 2; step > 0; step /= 2) {
      while (value - step > least && set(value - step)) value -= step;
    }
  }

  void drop_requests() {
    const auto size = [&] { return scenario().requests.size(); };
    const auto erase = [](Scenario& edited, std::size_t first, std::size_t count) {
      while (count-- > 0) edited.erase(first + count);
    };
    const auto tokens = static_cast<std::int64_t>(trial_[index_].tokens_due());
    for (std::int64_t luck = 0; luck < kTriesAtChance; ++luck) {
      for (std::size_t request = 0; request < std::min<std::size_t>(size(), 8) && size() > 1;
           ++request) {
        edit_script([&](Scenario& edited) {
          edited = edited.alone(request);
          give_another_chance(edited, luck);
        });
      }
    }
    // A bias that many requests showed together may show in one or two, given all their tokens.
    // Penalties would spread those over as many distributions.
    for (const std::size_t kept : {1, 2}) {
      if (size() <= kept || tokens < 256) continue;
      edit_script([&](Scenario& edited) {
        erase(edited, kept, size() - kept);
        for (ScenarioRequest& request : edited.requests) {
          request.max_new_tokens = 2 * tokens;
          for (const Link link : kPenalties.members()) reference::turn_off(link, request.settings);
        }
      });
    }
    remove_chunks(size, 1, [&](std::size_t first, std::size_t count) {
      return edit_script([&](Scenario& edited) { erase(edited, first, count); });
    });
  }

  void shorten_script() {
    remove_chunks([&] { return scenario().script.size(); }, 1,
                  [&](std::size_t first, std::size_t count) {
                    return edit_script([&](Scenario& edited) {
                      for (std::size_t at = first; at < first + count && at < edited.script.size();
                           ++at) {
                        if (edited.script[at].kind != Event::Kind::kAdd)
                          edited.script[at] = {Event::Kind::kStep, 0};
                      }
                    });
                  });
    for (std::size_t at = 0; at < scenario().script.size(); ++at) {
      if (scenario().script[at].kind != Event::Kind::kStep) continue;
      lower(static_cast<std::int64_t>(scenario().script[at].number), 1, [&](std::int64_t steps) {
        return edit_script([&](Scenario& edited) { edited.script[at].number = steps; });
      });
    }
  }

  template <class List>
  void shorten(std::size_t request, std::size_t least, const List& list_of) {
    const auto size = [&] {
      ScenarioRequest copy = scenario().requests[request];
      return list_of(copy).size();
    };
    remove_chunks(size, least, [&](std::size_t first, std::size_t count) {
      return edit_request(request,
                          [&](ScenarioRequest& one) { erase_range(list_of(one), first, count); });
    });
  }

  void simplify_request(std::size_t request) {
    using Request = ScenarioRequest;
    const auto edit = [&](const auto& change) { return edit_request(request, change); };
    // Greedy decoding has one answer, which is the easiest to check by hand.
    edit([](Request& one) {
      for (const Link link : (EnumSet<Link>::all() - kEdits).members())
        reference::turn_off(link, one.settings);
      one.settings.temperature = 0;
    });
    for (const Link link : links_on(scenario().requests[request].settings).members()) {
      if (link != Link::kTemperature || !scenario().requests[request].settings.greedy())
        edit([&](Request& one) { reference::turn_off(link, one.settings); });
    }
    edit([&](Request& one) { one.seed = static_cast<std::int64_t>(request) + 1; });
    edit([](Request& one) { one.constraints.grammar.clear(); });
    edit([](Request& one) { one.constraints.eos_token_id = -1; });
    shorten(
        request, 0, [](Request & one) -> auto& { return one.constraints.bad_words; });
    shorten(
        request, 0, [](Request & one) -> auto& { return one.constraints.stop_token_ids; });
    shorten(
        request, 0, [](Request & one) -> auto& { return one.settings.logit_bias; });
    shorten(
        request, 1, [](Request & one) -> auto& { return one.settings.prompt_tokens; });
    lower(scenario().requests[request].constraints.min_tokens, 0, [&](std::int64_t tokens) {
      return edit([&](Request& one) { one.constraints.min_tokens = tokens; });
    });
    lower(scenario().requests[request].max_new_tokens, 1, [&](std::int64_t tokens) {
      return edit([&](Request& one) {
        one.max_new_tokens = tokens;
        one.constraints.min_tokens = std::min(one.constraints.min_tokens, tokens);
      });
    });
  }

  // Each token that is kept gets a row of its own, so this suits only a few.
  static constexpr std::size_t kMostKept = 32;

  void drop_dead_tokens() {
    constexpr double kDead = 20;  // Under the best logit of its row.
    std::vector<bool> is_live(length());
    for (const Values& row : trial_[index_].rows) {
      const double top = std::ranges::max(row);
      for (std::size_t token = 0; token < row.size(); ++token)
        is_live[token] = is_live[token] || row[token] > top - kDead;
    }
    std::vector<Id> live;
    for (Id token = 0; token < std::ssize(is_live); ++token) {
      if (is_live[token]) live.push_back(token);
    }
    if (live.size() < length() && live.size() <= kMostKept)
      edit_models([&](Case& one) { keep_tokens(one, live); });
  }

  void simplify_model() {
    lower(scenario().draft_tokens, 1, [&](std::int64_t tokens) {
      return edit_models([&](Case& one) { one.scenario.draft_tokens = tokens; });
    });
    for (std::size_t row = 0;
         row < std::min(trial_[index_].rows.size(), kMostKept) && trial_[index_].rows.size() > 1;
         ++row)
      edit_models([&](Case& one) { one.rows = {Values(one.rows[row])}; });
    if (scenario().draft_tokens > 0)
      edit_models([](Case& one) { one.scenario.draft_rows = one.rows; });
    if (length() > kMostKept) return;
    remove_chunks([&] { return length(); }, 1,
                  [&](std::size_t first, std::size_t count) {
                    std::vector<Id> kept(length());
                    std::iota(kept.begin(), kept.end(), 0);
                    erase_range(kept, first, count);
                    return edit_models([&](Case& one) { keep_tokens(one, kept); });
                  });
  }

  const Trial& trial_;
  std::size_t index_;
  const Attempt& attempt_;
};

}  // namespace

void shrink_scenario(const Trial& trial, std::size_t index, const Attempt& attempt) {
  ScenarioShrinker(trial, index, attempt).run();
}

}  // namespace nucert::harness
