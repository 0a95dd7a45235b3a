#include "harness/explain/search.h"

#include <algorithm>
#include <cmath>

#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

// Everyday probes that every mistake must agree with. They refute most candidates at once.
constexpr std::size_t kOpeningProbes = 8;
// New cases on which a mistake must foretell a wrong answer, and others that are taken as they
// come.
constexpr std::size_t kForetold = 5;
constexpr std::size_t kUnchosen = 2;
// Probes are chosen by simulation among this many, and at most this many are sent.
constexpr std::size_t kProbesConsidered = 240;
constexpr std::size_t kMostSent = 12;
constexpr std::size_t kMostSentForRival = 3;
// Where no probe tells two samplers apart by frequencies, the later ones ask for this much more.
constexpr std::size_t kMoreTokens = 8;
constexpr std::size_t kMostMistakes = 6;

// A link that is only weakened can pass for one that is off, until its setting is this strong.
Probe strengthened(Probe probe) {
  Settings& settings = probe.settings;
  const auto best = static_cast<Id>(std::ranges::max_element(probe.logits) - probe.logits.begin());
  settings.top_p = 0.95;
  if (settings.min_p > 0) settings.min_p = 0.92;
  if (settings.top_k > 0) settings.top_k = 2;
  settings.temperature = std::pow(settings.temperature, 3);
  settings.repetition_penalty = std::pow(settings.repetition_penalty, 2);
  settings.presence_penalty *= 8;
  settings.frequency_penalty *= 8;
  for (Bias& entry : settings.logit_bias) entry.bias *= 4;
  if (!settings.output_tokens.empty()) settings.output_tokens.push_back(best);
  return probe;
}

class Search {
 public:
  Search(Prober& prober, std::span<const Answer> witnesses, const OnConfirmed& confirmed)
      : prober_(prober), theory_(prober.terms()), confirmed_(confirmed) {
    for (const Answer& witness : witnesses) unexplained_.push_back(&witness);
  }

  void run(const Deviations& suspects) {
    for (std::size_t number = 0; number < kOpeningProbes; ++number) ask(everyday_probe(number, {}));
    opening_ = asked_.size();
    if (opening_ == 0) return;
    for (const Deviations& some : {suspects, step_deviations(prober_.form())}) {
      for (const Deviation& mistake : some) {
        // If top_p is always 1, no case can tell a cut at 1 - top_p from greedy decoding.
        if (mistake.cause.id == "cut-at-one-minus-p" &&
            !prober_.terms().subject.offers(Link::kTopP))
          continue;
        (mistake.confirm ? edges_ : candidates_).push_back(mistake);
      }
    }
    // An edge permits much, so it comes after every mistake that foretells its answers.
    std::span<const Fitter> unfitted = fitters();
    while (!unexplained_.empty() && theory_.members().size() < kMostMistakes) {
      bool found = adopt_best(0);
      for (; !found && !unfitted.empty(); unfitted = unfitted.subspan(1)) {
        const std::size_t first = candidates_.size();
        for (Deviation& fitted : unfitted.front()(prober_, unexplained_))
          candidates_.push_back(std::move(fitted));
        found = adopt_best(first);
      }
      if (!found && !adopt_edge()) return;
    }
  }

 private:
  struct Asked {
    Probed probed;
    bool explained;
  };

  const Asked* ask(const Probe& probe) {
    std::optional<Probed> probed = prober_.ask(probe);
    if (!probed) return nullptr;
    const bool explained = theory_.allows(probed->answer);
    return &asked_.emplace_back(Asked{std::move(*probed), explained});
  }

  static bool concerns(const Deviation& mistake, const Answer& answer) {
    if (mistake.in_logprobs) return !answer.reply.logprobs.empty();
    return mistake.links.empty() || links_on(answer.request.settings).has_any(mistake.links);
  }

  // How many more answers are explained with this mistake. None are, if it spoils a right one.
  std::size_t gain(const Deviation& mistake) const {
    const Theory theory = theory_.with(mistake);
    std::size_t gained = 0;
    for (const Asked& one : asked_) {
      if (!concerns(mistake, one.probed.answer)) continue;
      const bool allowed = theory.allows(one.probed.answer);
      if (one.explained && !allowed) return 0;
      gained += allowed && !one.explained ? 1 : 0;
    }
    for (const Answer* witness : unexplained_)
      gained += concerns(mistake, *witness) && theory.allows(*witness) ? 1 : 0;
    return gained;
  }

  // Whether it allows the answers from this probe on: all of them, or those already explained.
  bool agrees(const Deviation& mistake, std::size_t first, bool with_all) const {
    const Theory theory = theory_.with(mistake);
    return std::all_of(asked_.begin() + static_cast<std::ptrdiff_t>(first), asked_.end(),
                       [&](const Asked& one) {
                         return !(with_all || one.explained) || theory.allows(one.probed.answer);
                       });
  }

  static Probe probe_for(const Deviation& mistake, std::size_t number,
                         EnumSet<Link> more_links = {}) {
    Probe probe = mistake.aim && more_links.empty()
                      ? mistake.aim(number)
                      : everyday_probe(number, mistake.links | more_links);
    probe.logprobs = mistake.in_logprobs;
    if (!mistake.aim && number >= kProbesConsidered / 2) probe.tokens *= kMoreTokens;
    return probe;
  }

  // Whether a sampler that follows `theory` would refute `rival` on this probe, with tokens to
  // spare.
  bool separates(Probe probe, const Theory& theory, const Theory& rival) const {
    if (prober_.form().is_random() && !probe.logprobs) probe.tokens /= 2;
    Answer answer{prober_.question(probe), {}, probe.slack};
    if (!as_asked(answer, prober_.terms()).is_valid()) return false;
    answer.reply = typical_reply(theory.variants(answer).front(), answer.request, probe.logprobs);
    return answer.reply.kind == Reply::Kind::kAnswer && !rival.allows(answer);
  }

  bool foretells(const Deviation& mistake, std::vector<Case>& examples) {
    const Theory theory = theory_.with(mistake);
    std::size_t sent = 0;
    for (std::size_t number = 0;
         number < kProbesConsidered && sent < kMostSent && examples.size() < kForetold; ++number) {
      const Probe probe = probe_for(mistake, number);
      const Asked* const asked = separates(probe, theory, theory_) ? ask(probe) : nullptr;
      if (asked == nullptr) continue;
      if (!theory.allows(asked->probed.answer)) return false;
      if (!asked->explained) examples.push_back(asked->probed.sent);
      ++sent;
    }
    if (examples.size() < kForetold) return false;
    for (std::size_t number = kOpeningProbes; number < kOpeningProbes + kUnchosen; ++number) {
      std::vector<Probe> probes = {probe_for(mistake, number)};
      if (!mistake.links.empty() && !mistake.aim) probes.push_back(strengthened(probes.front()));
      // A sampler that does not normalise its row can look like another mistake on high logits.
      if (mistake.links.empty() && !mistake.aim) {
        for (double& logit : probes.emplace_back(probes.front()).logits) logit -= 6;
      }
      for (const Probe& probe : probes) {
        const Asked* const asked = ask(probe);
        if (asked != nullptr && !theory.allows(asked->probed.answer)) return false;
      }
    }
    return mistake.aim || (shows_on_simplest(mistake) && holds_in_tokens(mistake));
  }

  // A watched probe is read for its kept set alone, in which a link that is ignored looks like one
  // that comes after the cuts. The tokens that are drawn tell them apart.
  bool holds_in_tokens(const Deviation& mistake) {
    if (!prober_.terms().subject.watched || prober_.form().op != Op::kNucleus ||
        !mistake.links.has_any(kEdits | EnumSet{Link::kTemperature}))
      return true;
    const std::optional<Probed> probed =
        prober_.through(Op::kSampleSeeded).ask(strengthened(probe_for(mistake, kOpeningProbes)));
    return !probed || theory_.with(mistake).allows(probed->answer);
  }

  // Neighbouring mistakes come apart on two tokens, with no cut and with a deep one. Another fault
  // may show there too, so only an answer that is plainly right refutes this one.
  bool shows_on_simplest(const Deviation& mistake) {
    const Theory theory = theory_.with(mistake);
    return std::ranges::none_of(std::array{1.0, 0.9, 0.25}, [&](double top_p) {
      Probe probe = probe_for(mistake, 0);
      probe.logits = {1, 1.5};
      probe.settings.top_p = top_p;
      const std::optional<Probed> probed =
          separates(probe, theory, theory_) ? prober_.ask(probe) : std::nullopt;
      return probed && theory_.allows(probed->answer) && !theory.allows(probed->answer);
    });
  }

  // A rival that no probe can separate from the mistake is the same sampler under another name.
  bool beats(const Deviation& mistake, const Deviation& rival) {
    const Theory theory = theory_.with(mistake);
    const Theory other = theory_.with(rival);
    const EnumSet<Link> more_links =
        mistake.in_logprobs ? EnumSet<Link>() : rival.links - mistake.links;
    std::size_t sent = 0;
    for (std::size_t number = 0;
         number < kProbesConsidered / (mistake.aim ? 8 : 2) && sent < kMostSentForRival; ++number) {
      const Probe probe = probe_for(mistake, number, more_links);
      const Asked* const asked = separates(probe, theory, other) ? ask(probe) : nullptr;
      if (asked == nullptr) continue;
      const bool fits = theory.allows(asked->probed.answer);
      const bool rival_fits = other.allows(asked->probed.answer);
      if (fits != rival_fits) return fits;
      ++sent;
    }
    return sent == 0 || rival.cause.id == mistake.cause.id;
  }

  // Whether the subject is right, where the mistake says it is wrong, once more links are on.
  bool has_exceptions(const Deviation& mistake) {
    const EnumSet<Link> others = links_offered(prober_.terms().subject) - mistake.links;
    if (mistake.aim || others == EnumSet{Link::kTopP}) return false;
    const Theory theory = theory_.with(mistake);
    std::size_t sent = 0;
    for (std::size_t number = 0; number < kProbesConsidered / 2 && sent < kUnchosen; ++number) {
      const Probe probe = probe_for(mistake, number, others);
      // It is not kept, since it must not count against the mistake.
      const std::optional<Probed> probed =
          separates(probe, theory, theory_) ? prober_.ask(probe) : std::nullopt;
      if (probed && theory_.allows(probed->answer) && !theory.allows(probed->answer)) return true;
      sent += probed ? 1 : 0;
    }
    return false;
  }

  // Tries the candidates from this one on, those that explain the most first.
  bool adopt_best(std::size_t first) {
    std::vector<std::pair<std::size_t, std::size_t>> ranked;
    // A sampler that is wrong with every link off gives no ground to blame one link.
    const bool plain_is_explained =
        std::ranges::all_of(std::span(asked_).first(opening_), &Asked::explained);
    for (std::size_t index = first; index < candidates_.size(); ++index) {
      if (!plain_is_explained && !candidates_[index].links.empty()) continue;
      if (const std::size_t gained = gain(candidates_[index]); gained > 0)
        ranked.emplace_back(gained, index);
    }
    std::ranges::stable_sort(ranked, std::greater<>(),
                             [](const auto& entry) { return entry.first; });
    const std::size_t before_any = asked_.size();
    for (const auto& [gained, index] : ranked) {
      const Deviation& mistake = candidates_[index];
      const std::size_t before = asked_.size();
      std::vector<Case> examples;
      if (!agrees(mistake, before_any, false) || !foretells(mistake, examples)) continue;
      const bool best = std::ranges::all_of(ranked, [&, chosen = index](const auto& entry) {
        const Deviation& rival = candidates_[entry.second];
        return entry.second == chosen || !agrees(rival, before, true) || beats(mistake, rival);
      });
      if (!best) continue;
      Deviation named = mistake;
      if (has_exceptions(mistake)) named.cause.text += ", though not with every other link on";
      adopt(named, examples);
      std::erase_if(candidates_, [cause = mistake.cause](const Deviation& other) {
        return other.cause == cause;
      });
      return true;
    }
    return false;
  }

  // An edge is named only in a sampler whose everyday answers are all explained.
  bool adopt_edge() {
    for (auto edge = edges_.begin(); edge != edges_.end(); ++edge) {
      const Theory theory = theory_.with(*edge);
      const auto explains = [&](const Answer* answer) { return theory.allows(*answer); };
      const auto witness = std::ranges::find_if(unexplained_, explains);
      if (witness == unexplained_.end() ||
          !std::ranges::all_of(std::span(asked_).first(opening_), [&](const Asked& one) {
            return one.explained || explains(&one.probed.answer);
          }))
        continue;
      Deviation mistake = *edge;
      Experiment experiment(prober_, theory_, mistake, **witness);
      if (!edge->confirm(experiment, mistake)) continue;
      edges_.erase(edge);
      adopt(mistake, experiment.examples);
      return true;
    }
    return false;
  }

  void adopt(const Deviation& mistake, const std::vector<Case>& examples) {
    confirmed_(mistake, examples);
    theory_ = theory_.with(mistake);
    std::erase_if(unexplained_, [&](const Answer* witness) { return theory_.allows(*witness); });
    for (Asked& one : asked_) one.explained = theory_.allows(one.probed.answer);
  }

  Prober& prober_;
  Theory theory_;
  const OnConfirmed& confirmed_;
  std::vector<const Answer*> unexplained_;
  std::vector<Asked> asked_;
  std::size_t opening_ = 0;
  Deviations candidates_;
  Deviations edges_;
};

}  // namespace

void search(Prober& prober, std::span<const Answer> witnesses, const Deviations& suspects,
            const OnConfirmed& confirmed) {
  Search(prober, witnesses, confirmed).run(suspects);
}

}  // namespace nucert::harness::diagnose
