#include "harness/shrink/shrink.h"

#include <algorithm>
#include <cmath>

#include "harness/generate/stored.h"
#include "harness/links/links.h"
#include "harness/shrink/believable.h"
#include "harness/shrink/scenarios.h"
#include "harness/shrink/simpler.h"

namespace nucert::harness {
namespace {

class Shrinker {
 public:
  Shrinker(Trial trial, const Terms& terms, const std::function<bool(const Trial&)>& still_fails,
           ShrinkBudget budget)
      : trial_(std::move(trial)),
        terms_(terms),
        still_fails_(still_fails),
        budget_(std::move(budget)) {}

  Trial run() {
    attempt([](Trial& trial) {
      for (Case& request : trial) {
        for (Case& member : request.members()) member.layout = Layout::kContiguous;
      }
    });
    if (extremity(trial_) > 0) make_believable();
    for (Trial before; !identical(before, trial_) && !spent();) {
      before = trial_;
      remove_chunks([&] { return trial_.size(); }, 1,
                    [](Trial& trial, std::size_t first, std::size_t count) {
                      erase_range(trial, first, count);
                    });
      if (!budget_.keeps_rows) trade_length_for_draws(trial_.size() - 1);
      if (!budget_.keeps_rows) shrink_lengths_together();
      for (std::size_t index = 0; index < trial_.size() && !spent(); ++index) shrink_case(index);
    }
    make_believable();
    return trial_;
  }

 private:
  // Where a request that is not a batch stands in a trial.
  struct Address {
    std::size_t index;
    std::size_t member;
    Case& in(Trial& trial) const { return trial[index].members()[member]; }
  };

  bool spent() const {
    return budget_.calls == 0 || budget_.work == 0 ||
           std::chrono::steady_clock::now() - start_ > budget_.time;
  }

  static std::pair<int, int> oddity(const Trial& trial) {
    return {extremity(trial), edge_count(trial)};
  }

  // Moves to everyday values and off every edge, as far as the failure allows.
  void make_believable() {
    if (budget_.keeps_rows || trial_.size() > 1 || !trial_[0].is_single()) return;
    const Case& request = trial_[0];
    const bool can_untie = request.settings.input == Input::kLogits && request.rows.size() == 1 &&
                           !reference::refusal(request.rows[0], Input::kLogits);
    Values choices = believable_top_p();
    choices.insert(choices.begin(), request.settings.top_p);
    for (const double top_p : choices) {
      for (const bool untie : {true, false}) {
        if (oddity(trial_) == std::pair(0, 0) || (untie && !can_untie)) continue;
        Trial candidate = trial_;
        candidate[0].settings.top_p = top_p;
        if (untie) candidate[0].rows[0] = untied(candidate[0].rows[0]);
        if (oddity(candidate) < oddity(trial_)) attempt([&](Trial& trial) { trial = candidate; });
      }
    }
  }

  template <class Edit>
  bool attempt(const Edit& edit) {
    if (spent()) return false;
    Trial candidate = trial_;
    edit(candidate);
    std::size_t work = 0;
    for (Case& request : candidate) {
      for (Case& member : request.members()) {
        if (!renormalise(member)) return false;
        work += member.longest_row() * (member.generates()
                                            ? member.rows.size()
                                            : std::max<std::size_t>(member.tokens_due(), 1));
      }
      std::optional<Case> fitted = fit_to_subject(request, terms_);
      if (!fitted) return false;
      request = std::move(*fitted);
    }
    if (identical(candidate, trial_) || extremity(candidate) > extremity(trial_) ||
        (budget_.affords && !budget_.affords(candidate)))
      return false;
    --budget_.calls;
    budget_.work -= std::min(budget_.work, work);
    if (!still_fails_(candidate)) return false;
    trial_ = std::move(candidate);
    return true;
  }

  // Probabilities that lost a token must sum to 1 again. Returns false if they cannot.
  bool renormalise(Case& request) const {
    if (request.settings.input != Input::kProbs) return true;
    const Form form{&terms_, request.op, Input::kProbs, request.dtype, request.settings.scan};
    for (Values& row : request.rows) {
      if (!std::all_of(row.begin(), row.end(),
                       [](double value) { return value >= 0 && std::isfinite(value); }))
        continue;
      const Sketch weights(row.begin(), row.end());
      const reference::Mass sum = reference::running_sums(weights).back();
      if (sum == 0) return false;
      if (std::abs(sum - 1) > 2 * roundoff(request.dtype)) row = form.normalised(weights);
    }
    return true;
  }

  template <class Size, class Remove>
  void remove_chunks(const Size& size, std::size_t least, const Remove& remove) {
    harness::remove_chunks(size, least, [&](std::size_t first, std::size_t count) {
      return attempt([&](Trial& trial) { remove(trial, first, count); });
    });
  }

  void shrink_case(std::size_t index) {
    switch (trial_[index].body()) {
      case Body::kBatch:
        shrink_batch(index);
        [[fallthrough]];
      case Body::kRow:
      case Body::kLoop:
        return shrink_members(index);
      case Body::kScenario:
        return shrink_scenario(trial_, index, [&](const auto& edit) { return attempt(edit); });
    }
  }

  void shrink_batch(std::size_t index) {
    remove_chunks([&] { return trial_[index].requests.size(); }, 1,
                  [&](Trial& trial, std::size_t first, std::size_t count) {
                    erase_range(trial[index].requests, first, count);
                  });
    if (trial_[index].requests.size() == 1 && trial_[index].requests.front().seed >= 0)
      attempt([&](Trial& trial) { trial[index] = Case(trial[index].requests.front()); });
  }

  void shrink_members(std::size_t index) {
    if (budget_.keeps_rows) {
      return trial_[index].generates() ? shrink_steps(index) : shrink_draws(index);
    }
    // Options go first, since on a long row the budget may not last until the end.
    turn_links_off({index, 0});
    if (trial_[index].generates()) {
      shrink_loop(index);
    } else {
      shrink_draws(index);
      shrink_lengths(index);
    }
    if (terms_.subject.least_vocab > kFewTokens || !terms_.subject.lengths.empty())
      suppress_tokens(index);
    for (std::size_t member = 0; member < trial_[index].members().size() && !spent(); ++member) {
      simplify_settings({index, member});
      for (std::size_t row = 0; row < Address{index, member}.in(trial_).rows.size() && !spent();
           ++row)
        simplify_row({index, member}, row);
    }
  }

  // Cases that are compared with each other must stay alike, so an edit to one goes to its likes.
  template <class Edit>
  static void edit_alike(Trial& trial, std::size_t index, const Edit& edit) {
    const Trial before = trial;
    const auto is_like_one_of_them = [&](const Case& member) {
      const auto models = before[index].members();
      return std::any_of(models.begin(), models.end(),
                         [&](const Case& model) { return are_alike(member, model); });
    };
    for (std::size_t other = 0; other < trial.size(); ++other) {
      // The rows of a batch must keep one length, and one number of draws.
      const auto members = before[other].members();
      if (other != index && std::none_of(members.begin(), members.end(), is_like_one_of_them))
        continue;
      for (Case& member : trial[other].members()) edit(member);
    }
  }

  static bool are_alike(const Case& a, const Case& b) {
    const bool random = a.seeded() || a.uniform_draws;
    return random ? a.op == b.op && a.rows == b.rows : a == b;
  }

  template <class Edit>
  static void edit_at(Trial& trial, Address address, const Edit& edit) {
    const Case model = address.in(trial);
    for (Case& request : trial) {
      for (Case& member : request.members()) {
        if (&member == &address.in(trial) ||
            (are_alike(member, model) && member.settings == model.settings &&
             member.draws.size() == model.draws.size()))
          edit(member);
      }
    }
  }

  template <class Edit>
  bool attempt_at(Address address, const Edit& edit) {
    return attempt([&](Trial& trial) { edit_at(trial, address, edit); });
  }

  void shrink_draws(std::size_t index) {
    const auto due = [&] { return trial_[index].members().front().tokens_due(); };
    const auto remove = [&](Trial& trial, std::size_t first, std::size_t count) {
      edit_alike(trial, index, [&](Case& member) {
        erase_range(member.draws, first, count);
        if (member.seeded())
          member.count = std::max<std::int64_t>(member.count - static_cast<std::int64_t>(count), 1);
      });
    };
    const Case& model = trial_[index].members().front();
    if (!model.seeded() && !model.uniform_draws) {
      remove_chunks(due, 1, remove);
      return;
    }
    // Picking among random draws would bias them, so they are only cut short, unless they stop
    // claiming to be random.
    while (due() > 1 &&
           attempt([&](Trial& trial) { remove(trial, due() / 2, due() - due() / 2); })) {
    }
    if (attempt([&](Trial& trial) {
          edit_alike(trial, index, [](Case& member) { member.uniform_draws = false; });
        }))
      remove_chunks(due, 1, remove);
  }

  // A bias that many rare tokens showed together may show in a few, given more draws.
  void trade_length_for_draws(std::size_t index) {
    constexpr std::int64_t kManyDraws = 400'000;
    const Case& request = trial_[index];
    if (request.op != Op::kSampleSeeded || reference::has_edits(request.settings) ||
        request.settings.input != Input::kLogits || request.count < 16 ||
        request.longest_row() <= kFewTokens ||
        reference::refusal(request.rows.front(), Input::kLogits))
      return;
    for (const double drop : {0, 1}) {
      const bool traded = attempt([&](Trial& trial) {
        trial = {Case(trial[index])};
        trial[0].rows[0] = heaviest_and_lightest(trial[0].rows[0], drop, trial[0].dtype);
        trial[0].count = kManyDraws;
      });
      if (traded) return;
    }
  }

  // Cases that fail only after one another often need rows of one length.
  void shrink_lengths_together() {
    const auto same_length = [&](const Case& request) {
      return request.is_for_sampler() && request.longest_row() == trial_.back().longest_row();
    };
    if (trial_.size() == 1 || !std::all_of(trial_.begin(), trial_.end(), same_length)) return;
    remove_chunks([&] { return trial_.back().longest_row(); }, terms_.subject.least_vocab,
                  [](Trial& trial, std::size_t first, std::size_t count) {
                    for (Case& request : trial) {
                      for (Case& member : request.members()) {
                        remove_tokens(member, first, count);
                      }
                    }
                  });
  }

  void shrink_lengths(std::size_t index) {
    const auto remove_with = [&](const auto& remove) {
      remove_chunks([&] { return trial_[index].longest_row(); }, terms_.subject.least_vocab,
                    [&](Trial& trial, std::size_t first, std::size_t count) {
                      edit_alike(trial, index, [&](Case& member) { remove(member, first, count); });
                    });
    };
    remove_with(remove_tokens);
    const Settings settings = trial_[index].members().front().settings;
    if (settings.top_k > 1 || settings.input == Input::kProbs) remove_with(remove_compensating);
  }

  // Where a row may get no shorter, its tokens are made to weigh nothing instead.
  void suppress_tokens(std::size_t index) {
    const auto first_of = [index](Trial& trial) -> Case& { return trial[index].members().front(); };
    if (first_of(trial_).rows.size() >= 16) return;
    const Input input = first_of(trial_).settings.input;
    for (std::size_t row = 0; row < first_of(trial_).rows.size(); ++row) {
      const auto values = [&]() -> const Values& { return first_of(trial_).rows[row]; };
      if (reference::refusal(values(), input)) continue;
      const auto [least, most] = std::minmax_element(values().begin(), values().end());
      const double floor =
          input == Input::kLogits ? std::min(*least, std::floor(*most) - 100) : *least;
      // Those above the floor are the head of the ranking.
      const auto standing = [&] {
        return static_cast<std::size_t>(std::count_if(values().begin(), values().end(),
                                                      [&](double value) { return value > floor; }));
      };
      remove_chunks(standing, 1, [&](Trial& trial, std::size_t first, std::size_t count) {
        const std::vector<Id> ranking = reference::rank(values(), input);
        edit_alike(trial, index, [&](Case& member) {
          if (member.rows.size() <= row || member.rows[row].size() != values().size()) return;
          for (const Id id : std::span(ranking).subspan(first, count)) member.rows[row][id] = floor;
        });
      });
    }
  }

  // Many equal rows are a stream, which shrinks only as a whole.
  static bool is_stream(const Case& loop) {
    return loop.rows.size() >= 16 &&
           std::equal(loop.rows.begin() + 1, loop.rows.end(), loop.rows.begin()) &&
           (loop.seeded() || loop.uniform_draws);
  }

  void shrink_steps(std::size_t index) {
    const Address address{index, 0};
    const auto steps = [&] { return trial_[index].rows.size(); };
    const auto remove_steps = [&](Case& request, std::size_t first, std::size_t count) {
      erase_range(request.rows, first, count);
      erase_range(request.draws, first, count);
      if (request.max_new_tokens > static_cast<std::int64_t>(first))
        request.max_new_tokens =
            std::max<std::int64_t>(request.max_new_tokens - static_cast<std::int64_t>(count),
                                   static_cast<std::int64_t>(first));
    };
    attempt_at(address, [](Case& request) { request.uniform_draws = false; });
    if (trial_[index].seeded() || trial_[index].uniform_draws) {
      while (steps() > 1 && attempt_at(address, [&, half = steps() / 2](Case& request) {
               remove_steps(request, half, half + 1);
             })) {
      }
    }
    if (is_stream(trial_[index])) return;
    remove_chunks(steps, 0, [&](Trial& trial, std::size_t first, std::size_t count) {
      remove_steps(trial[index], first, count);
    });
    attempt_at(address, [](Case& request) { request.eos_token_id = -1; });
    attempt_at(address, [](Case& request) {
      request.max_new_tokens = static_cast<std::int64_t>(request.rows.size());
    });
    attempt_at(address, [](Case& request) {
      request.draws.resize(std::min(request.draws.size(), request.rows.size()));
    });
  }

  void shrink_loop(std::size_t index) {
    shrink_steps(index);
    const auto steps = [&] { return trial_[index].rows.size(); };
    if (is_stream(trial_[index])) {
      remove_chunks([&] { return trial_[index].rows.front().size(); }, terms_.subject.least_vocab,
                    [&](Trial& trial, std::size_t first, std::size_t count) {
                      edit_alike(trial, index,
                                 [&](Case& member) { remove_tokens(member, first, count); });
                    });
      return;
    }
    // Edits name tokens by ID, so under them every step must lose the same tokens.
    if (reference::has_edits(trial_[index].settings)) {
      remove_chunks([&] { return trial_[index].longest_row(); }, terms_.subject.least_vocab,
                    [&](Trial& trial, std::size_t first, std::size_t count) {
                      remove_tokens(trial[index], first, count);
                    });
      return;
    }
    for (std::size_t step = 0; step < steps() && !spent(); ++step) {
      remove_chunks([&] { return trial_[index].rows[step].size(); }, terms_.subject.least_vocab,
                    [&](Trial& trial, std::size_t first, std::size_t count) {
                      Case& request = trial[index];
                      const bool renumbers =
                          request.eos_token_id >= static_cast<Id>(first + count) &&
                          request.eos_token_id < static_cast<Id>(request.rows[step].size());
                      if (renumbers) request.eos_token_id -= static_cast<Id>(count);
                      erase_range(request.rows[step], first, count);
                    });
    }
  }

  // Replaces one number by the first of these that keeps the failure.
  template <class Set>
  void simplify(Address address, double value, Values first_choices, Dtype dtype, const Set& set) {
    const auto same = std::find(first_choices.begin(), first_choices.end(), value);
    if (same != first_choices.end()) {
      first_choices.erase(same, first_choices.end());
    } else {
      for (const double rounder : rounder_than(value, dtype)) first_choices.push_back(rounder);
    }
    for (const double choice : first_choices) {
      if (attempt_at(address, [&](Case& request) { set(request, choice); })) return;
    }
  }

  void turn_links_off(Address address) {
    for (const Link link : links_on(address.in(trial_).settings).members()) {
      if (link != Link::kTopP)
        attempt_at(address, [&](Case& request) { reference::turn_off(link, request.settings); });
    }
    // These change nothing for a subject that has declared its own.
    attempt_at(address, [](Case& request) { request.settings.logprobs.reset(); });
    attempt_at(address, [](Case& request) { request.settings.history = {}; });
    attempt_at(address, [](Case& request) { request.settings.chain = {}; });
    shorten(address, &Settings::logit_bias);
    shorten(address, &Settings::prompt_tokens);
    shorten(address, &Settings::output_tokens);
  }

  template <class Item>
  void shorten(Address address, std::vector<Item> Settings::*list) {
    attempt_at(address, [&](Case& request) { (request.settings.*list).clear(); });
    remove_chunks([&] { return (address.in(trial_).settings.*list).size(); }, 0,
                  [&](Trial& trial, std::size_t first, std::size_t count) {
                    edit_at(trial, address, [&](Case& request) {
                      erase_range(request.settings.*list, first, count);
                    });
                  });
  }

  void simplify_settings(Address address) {
    const Dtype arithmetic = terms_.subject.arithmetic_for(address.in(trial_).dtype);
    turn_links_off(address);
    for (const Link link : links_on(address.in(trial_).settings).members()) {
      const reference::LinkRule& rule = reference::rule_of(link);
      Values choices = traits_of(link).simpler;
      if (link == Link::kTopP) choices.insert(choices.begin(), rule.off);
      if (traits_of(link).type != LinkTraits::Type::kReal) continue;
      simplify(address, rule.value(address.in(trial_).settings), choices, arithmetic,
               [&](Case& request, double value) { rule.set(request.settings, value); });
    }
    for (std::size_t entry = 0;
         entry < std::min(address.in(trial_).settings.logit_bias.size(), kFewTokens); ++entry) {
      simplify(address, address.in(trial_).settings.logit_bias[entry].bias,
               traits_of(Link::kLogitBias).simpler, arithmetic,
               [entry](Case& request, double value) {
                 request.settings.logit_bias[entry].bias = value;
               });
    }
    if (address.in(trial_).uniform_draws) return;
    for (std::size_t draw = 0; draw < std::min<std::size_t>(address.in(trial_).draws.size(), 8);
         ++draw) {
      simplify(address, address.in(trial_).draws[draw], {0.5}, arithmetic,
               [draw](Case& request, double value) { request.draws[draw] = value; });
    }
  }

  void simplify_row(Address address, std::size_t row) {
    const Case& request = address.in(trial_);
    const Dtype dtype = request.dtype;
    const bool logits = request.settings.input == Input::kLogits;
    const std::size_t length = request.rows[row].size();
    if (length == 0 || request.rows.size() >= 16) return;
    const auto transform = [&](const auto& change) {
      return attempt_at(address, [&](Case& edited) {
        Values& values = edited.rows[row];
        const double top = *std::max_element(values.begin(), values.end());
        for (double& value : values) value = change(value, top);
      });
    };
    if (logits)
      transform([](double value, double top) { return std::isfinite(top) ? value - top : value; });
    if (logits)
      transform([](double value, double top) {
        return value < top - 15 ? std::floor(top) - 100 : value;
      });
    // All at once keeps ties.
    for (const double part : logits ? Values{0.25, 1, 2, 8} : Values{4, 16}) {
      if (transform([&](double value, double) { return std::round(value * part) / part + 0.0; }))
        break;
    }
    for (std::size_t token = 0; logits && length <= 16 && token < length; ++token) {
      simplify(address, address.in(trial_).rows[row][token], {0}, dtype,
               [row, token](Case& edited, double value) { edited.rows[row][token] = value; });
    }
  }

  Trial trial_;
  const Terms& terms_;
  const std::function<bool(const Trial&)>& still_fails_;
  ShrinkBudget budget_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace

Trial shrink(Trial trial, const Terms& terms, const std::function<bool(const Trial&)>& still_fails,
             ShrinkBudget budget) {
  return Shrinker(std::move(trial), terms, still_fails, std::move(budget)).run();
}

}  // namespace nucert::harness
