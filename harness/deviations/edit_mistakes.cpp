// Mistakes in the edits: the bias, the penalties, and the history that those read.
#include <algorithm>
#include <cmath>

#include "harness/deviations/table.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

using reference::TokenEdit;
using Stage = Deviation::Stage;

// A change to what one edit does to a logit. All the edits are then put as one bias, so that the
// judge still allows for their rounding and still knows the raw row.
template <class Apply>
std::function<Variants(Variant)> misediting(EnumSet<Link> wrong, Apply apply) {
  return editing([wrong, apply](Variant& variant) {
    Settings& settings = variant.settings;
    Values row = variant.row;
    for (const Link link : settings.chain) {
      if (!reference::is_edit(link) || !variant.on(link)) continue;
      for (const TokenEdit& edit : reference::rule_of(link).edits(settings, row.size())) {
        double& logit = row[edit.token];
        logit = wrong.has(link) && std::isfinite(logit) ? apply(edit, logit, variant)
                                                        : edit.applied_to(logit);
      }
    }
    for (const Link link : kEdits.members()) reference::turn_off(link, settings);
    for (std::size_t id = 0; id < row.size(); ++id) {
      if (row[id] != variant.row[id])
        settings.logit_bias.push_back({static_cast<Id>(id), row[id] - variant.row[id]});
    }
    settings.chain = with_link_at(settings.chain, Link::kLogitBias, 0);
  });
}

void add_penalty_mistakes(Deviations& mistakes) {
  const auto add = [&](const char* id, Link link, const char* how, const std::string& text,
                       auto apply) {
    mistakes.push_back(
        {{id, text, text_of(link), how}, Stage::kRow, {link}, misediting({link}, apply)});
  };
  const Link repetition = Link::kRepetitionPenalty;
  add("penalty-sign", repetition, "divides",
      "repetition_penalty divided negative logits too, which makes them more likely",
      [](const TokenEdit& edit, double logit, const Variant&) { return logit / edit.operand; });
  add("penalty-sign", repetition, "multiplies",
      "repetition_penalty multiplied positive logits too, which makes them more likely",
      [](const TokenEdit& edit, double logit, const Variant&) { return logit * edit.operand; });
  add("penalty-sign", repetition, "swapped",
      "repetition_penalty multiplied positive logits and divided negative ones",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit > 0 ? logit * edit.operand : logit / edit.operand;
      });
  for (const Link link : {Link::kPresencePenalty, Link::kFrequencyPenalty, Link::kLogitBias}) {
    add("penalty-sign", link, "", text_of(link) + " had the opposite sign",
        [](const TokenEdit& edit, double logit, const Variant&) {
          return edit.masks ? edit.applied_to(logit) : logit - edit.operand;
        });
  }
  add("penalty-sign", repetition, "positive-only", "repetition_penalty left negative logits alone",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit > 0 ? logit / edit.operand : logit;
      });
  add("wrong-bias", Link::kLogitBias, "replaces", "a bias replaced its logit",
      [](const TokenEdit& edit, double, const Variant&) { return edit.operand; });
  add("wrong-bias", Link::kLogitBias, "twice", "a bias were added twice",
      [](const TokenEdit& edit, double logit, const Variant&) { return logit + 2 * edit.operand; });
  add("penalty-count", Link::kFrequencyPenalty, "skips-first",
      "frequency_penalty did not count the first time that a token came",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit + edit.operand - edit.operand / edit.count;
      });
  mistakes.push_back(
      {{"penalties-swapped", "presence_penalty and frequency_penalty were swapped"},
       Stage::kSettings,
       {Link::kPresencePenalty, Link::kFrequencyPenalty},
       editing([](Variant& variant) {
         std::swap(variant.settings.presence_penalty, variant.settings.frequency_penalty);
       }),
       // Both together would push a token out of the nucleus either way. Each alone must be seen to
       // act as the other, which shows best on a likely token that has come several times.
       [](std::size_t number) {
         const Link link = number % 2 == 0 ? Link::kPresencePenalty : Link::kFrequencyPenalty;
         Probe probe = everyday_probe(number / 2, {link});
         reference::rule_of(link).set(probe.settings, 0.5);
         probe.settings.output_tokens.assign(
             4, std::ranges::max_element(probe.logits) - probe.logits.begin());
         return probe;
       }});
  add("penalty-count", repetition, "each-time",
      "repetition_penalty applied once for each time that a token came",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit * std::pow(edit.operand, logit > 0 ? -edit.count : edit.count);
      });
  add("penalty-count", Link::kPresencePenalty, "each-time",
      "presence_penalty applied once for each time that a token came",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit + edit.operand * edit.count;
      });
  add("penalty-count", Link::kFrequencyPenalty, "once",
      "frequency_penalty applied only once, however often a token came",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit + edit.operand / edit.count;
      });
  add("penalty-count", Link::kPresencePenalty, "from-second",
      "presence_penalty applied only to a token that came twice",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return edit.count > 1 ? logit + edit.operand : logit;
      });
  add("penalty-after-softmax", repetition, "probs",
      "repetition_penalty divided probabilities, and not logits",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit - std::log(edit.operand);
      });
  for (const bool normalised : {true, false}) {
    const std::string what = normalised ? "log-probabilities, and not logits"
                                        : "logits from which the largest had been subtracted";
    mistakes.push_back({{"penalty-after-softmax", "repetition_penalty applied to " + what,
                         text_of(repetition), normalised ? "logprobs" : "shifted"},
                        Stage::kSettings,
                        {repetition},
                        editing([normalised](Variant& variant) {
                          const double top = std::ranges::max(variant.row);
                          double sum = 0;
                          for (const double logit : variant.row) sum += std::exp(logit - top);
                          for (double& logit : variant.row)
                            logit = logit - top - (normalised ? std::log(sum) : 0);
                        })});
  }
}

// The first ID is taken for padding or for "none", and a bound that is one short loses the last.
void add_skipped_tokens(Deviations& mistakes, EnumSet<Link> offered) {
  for (const auto& [links, name, value] :
       {std::tuple{EnumSet{Link::kLogitBias}, "logit_bias", "logit_bias"},
        {kPenalties & offered, "the penalties", "penalties"}}) {
    if (links.empty()) continue;
    for (const bool first : {true, false}) {
      mistakes.push_back(
          {{"edit-skips-token",
            name + std::string(first ? " skipped token 0" : " skipped the row's last token"), value,
            first ? "first" : "last"},
           Stage::kRow,
           links,
           misediting(links, [first](const TokenEdit& edit, double logit, const Variant& variant) {
             return edit.token == (first ? 0 : std::ssize(variant.row) - 1)
                        ? logit
                        : edit.applied_to(logit);
           })});
    }
  }
}

// A test such as `penalty > 0` skips the settings that reward a token.
Deviation ignoring_rewards(Link link) {
  const reference::LinkRule& rule = reference::rule_of(link);
  return {{"ignored-setting", text_of(link) + " were ignored below " + (rule.off == 0 ? "0" : "1"),
           text_of(link), "rewards"},
          Stage::kSettings,
          {link},
          editing([&rule](Variant& variant) {
            rule.set(variant.settings, std::max(rule.value(variant.settings), rule.off));
          }),
          [&rule, link](std::size_t number) {
            Probe probe = everyday_probe(number, {link});
            const double value = rule.value(probe.settings);
            // The probes that are not chosen keep their penalty, which must then still work.
            if (number % 4 != 0) rule.set(probe.settings, rule.off == 0 ? -value : 1 / value);
            return probe;
          }};
}

// The cuts choose from the row as it was given, and the edits only reweigh what they keep.
Deviation editing_last(Link link) {
  return {{"link-order", "the cuts ran before " + text_of(link),
           std::vector{text_of(Link::kTopP), text_of(link)}},
          Stage::kCut,
          {link},
          [link](const Variant& variant) {
            Variant unedited = variant;
            reference::turn_off(link, unedited.settings);
            if (!unedited.is_valid()) return Variants{variant};
            const Ranking cut(unedited);
            const Ranking edited(variant);
            const Values by_id = edited.weights_by_id(variant.row.size());
            Variants variants;
            for (const std::size_t size : cut.sizes) {
              const std::vector<Id> ids(cut.ids.begin(),
                                        cut.ids.begin() + static_cast<std::ptrdiff_t>(size));
              Values weights(size);
              std::ranges::transform(ids, weights.begin(), [&](Id id) { return by_id[id]; });
              variants.push_back(drawing(variant, ids, weights, edited.tolerance));
            }
            return variants;
          }};
}

void add_history_mistakes(Deviations& mistakes, const HistoryRules& declared,
                          EnumSet<Link> offered) {
  const std::array<std::pair<Link, Reads HistoryRules::*>, 3> penalties = {
      {{Link::kRepetitionPenalty, &HistoryRules::repetition_penalty},
       {Link::kPresencePenalty, &HistoryRules::presence_penalty},
       {Link::kFrequencyPenalty, &HistoryRules::frequency_penalty}}};
  for (const auto& [link, reads] : penalties) {
    const bool all = declared.*reads == Reads::kOutput;
    mistakes.push_back(
        {{"wrong-history",
          text_of(link) + (all ? " read the prompt too" : " did not read the prompt"),
          all ? "all" : "output", text_of(link)},
         Stage::kSettings,
         {link},
         editing([member = reads, all](Variant& variant) {
           variant.settings.history.*member = all ? Reads::kAll : Reads::kOutput;
         })});
  }
  mistakes.push_back({{"wrong-history", "repetition_penalty read only the prompt", "prompt"},
                      Stage::kSettings,
                      {Link::kRepetitionPenalty},
                      editing([](Variant& variant) { variant.settings.output_tokens.clear(); })});
  // An ID of -1 keeps its place in the window, and is ignored.
  mistakes.push_back(
      {{"wrong-history", "repetition_penalty skipped the prompt's first token", "not the first"},
       Stage::kSettings,
       {Link::kRepetitionPenalty},
       editing([](Variant& variant) {
         if (!variant.settings.prompt_tokens.empty()) variant.settings.prompt_tokens.front() = -1;
       })});
  if (!offered.has_any(kPenalties)) return;
  mistakes.push_back({{"wrong-history", "the penalties skipped the newest token", "not the newest"},
                      Stage::kSettings,
                      kPenalties & offered,
                      editing([](Variant& variant) {
                        Settings& settings = variant.settings;
                        std::vector<Id>& newest = settings.output_tokens.empty()
                                                      ? settings.prompt_tokens
                                                      : settings.output_tokens;
                        if (!newest.empty()) newest.back() = -1;
                      })});
}

void add_edits_after_temperature(Deviations& mistakes, EnumSet<Link> offered) {
  const EnumSet<Link> sums = (kEdits - EnumSet{Link::kRepetitionPenalty}) & offered;
  std::vector<EnumSet<Link>> choices = {sums};
  for (const Link link : sums.members()) choices.push_back({link});
  for (const EnumSet<Link> late : choices) {
    if (late.empty() || !offered.has(Link::kTemperature)) continue;
    std::vector<std::string> order = {text_of(Link::kTemperature)};
    std::string list;
    for (const Link link : late.members())
      list += (list.empty() ? "" : " and ") + order.emplace_back(text_of(link));
    mistakes.push_back(
        {{"link-order", "temperature ran before " + list, order},
         Stage::kRow,
         late | EnumSet{Link::kTemperature},
         misediting(late, [](const TokenEdit& edit, double logit, const Variant& variant) {
           return logit + edit.operand * variant.settings.final_temperature();
         })});
  }
}

}  // namespace

void add_edit_mistakes(Deviations& mistakes, const Form& form, EnumSet<Link> offered) {
  add_edits_after_temperature(mistakes, offered);
  add_penalty_mistakes(mistakes);
  for (const Link link : kEdits.members()) {
    if (kPenalties.has(link)) mistakes.push_back(ignoring_rewards(link));
    if (form.op != Op::kNucleus) mistakes.push_back(editing_last(link));
  }
  add_history_mistakes(mistakes, form.terms->subject.history, offered);
  add_skipped_tokens(mistakes, offered);
}

}  // namespace nucert::harness::diagnose
