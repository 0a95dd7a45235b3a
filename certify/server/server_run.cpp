#include "certify/server/server_run.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/ranges.h>

#include "certify/formats/chain_json.h"
#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/reports/wording.h"
#include "certify/run/doubts.h"
#include "certify/server/chain_search.h"
#include "certify/server/reach.h"
#include "certify/server/server_scenarios.h"
#include "certify/server/server_trials.h"
#include "certify/server/settings_probes.h"
#include "certify/server/survey.h"
#include "harness/generate/random.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// Beyond the plan, for requests that are sent again, and for shrinking and diagnosing failures.
constexpr std::uint64_t kSpareRequests = 10000;
// As many entries of logit_bias as vLLM takes.
constexpr std::size_t kLongestForcedRow = 1024;

// The name is not repeated, in case the key itself was given by mistake.
std::string key_from(const std::optional<std::string>& variable) {
  if (!variable) return "";
  const char* const key = std::getenv(variable->c_str());
  if (key == nullptr || *key == 0)
    throw InputError(
        "--api-key-env takes the name of an environment variable that holds the key, and that one "
        "is not set");
  return key;
}

class ServerJudge {
 public:
  ServerJudge(const ServerRun& run, Report& report)
      : run_(run),
        report_(report),
        terms_(report.setup.terms),
        url_(run.flags.url.value_or("")),
        client_({url_, key_from(run.flags.key_variable), run.flags.key_variable.value_or(""),
                 run.in_flight, run.timeout, run.flags.max_requests}) {}

  void run() {
    const Overlay& overlay = report_.subject_setup.overlay;
    // A mistake in --like or --declare is found before anything is sent.
    overlaid(whole_contract(url_), overlay);
    terms_.subject = {.name = url_, .ops = {Op::kSampleSeeded}};
    try {
      run_.announce(fmt::format("sending up to {} requests to {}, to find out what it offers",
                                grouped(client_.allow(kMostSurveyRequests)), url_));
      const std::optional<Effort> effort = report_.setup.effort;
      survey(client_, forcing_, offer_,
             {run_.flags.model, overlay.like, run_.flags.api,
              effort > Effort::kSmoke ? kLongestForcedRow : run_.longest_stored_row});
      report_.server = choose_chain();
      judge(reach_of(offer_, url_, overlay, run_.in_flight > 1));
    } catch (const SubjectLost& lost) {
      add_gap(lost.what());
    }
    if (!client_.lost().empty()) add_gap(client_.lost());
    report_.scope.push_back(fmt::format("{} requests were sent, up to {} at a time.",
                                        grouped(client_.sent()), run_.in_flight));
  }

 private:
  void add_gap(const std::string& gap) {
    const auto says_it = [&](const std::string& known) { return known.starts_with(gap); };
    if (std::none_of(report_.gaps.begin(), report_.gaps.end(), says_it))
      report_.gaps.push_back(gap);
  }

  // What is chosen goes into the overlay, so that a replay is held to the same. Returns a sentence.
  std::string choose_chain() {
    Overlay& overlay = report_.subject_setup.overlay;
    const bool was_told = !overlay.like.empty();
    const Json declared = parse_json(overlay.declared.empty() ? "{}" : overlay.declared);
    if (!was_told) overlay.like = offer_.engine;
    const std::string server =
        fmt::format("Through {}, the server {}", client_.dialect.path(),
                    offer_.engine.empty() ? "does not name an engine that nucert knows"
                                          : "says that it is " + offer_.engine);
    if (declared.contains("chain")) return server + ", and was held to the declared chain.";
    if (!overlay.like.empty()) return server + ", and was held to " + overlay.like + "'s chain.";

    ServerSubject subject(client_, forcing_, offer_, terms_.subject);
    EnumSet<Link> links;
    for (const Link link : links_offered(overlaid(whole_contract(url_), overlay)).members())
      links.add_if(link, offer_.accepts(link));
    const FoundChain found = search_chain(subject, offer_, links);
    Json all = {{"chain", from_chain(found.chain)}, {"history", from_history(found.history)}};
    all.update(declared);
    overlay.declared = json_text(all);
    std::vector<std::string_view> order;
    for (const Link link : found.chain) {
      if (links.has(link)) order.push_back(name_of(link));
    }
    return fmt::format("{}. It was held to the order that {} in experiments: {}.", server,
                       found.fits ? "it showed" : "came nearest", fmt::join(order, ", "));
  }

  Plan plan_for(Effort effort, const Reach& reach) {
    Properties unreachable;
    for (const auto& [property, why] : reach.unreachable) unreachable.add(property);
    const std::uint64_t seed = report_.setup.seed;
    ForcedTrials made;
    if (offer_.forces_rows()) made = forced_trials(terms_, offer_, unreachable, effort, seed);
    if (offer_.tables) {
      add_scenarios(terms_, offer_, client_.context, demands_of(report_).properties, effort, seed,
                    made.trials);
      if (std::ranges::any_of(made.trials, [](const Trial& trial) {
            return trial.front().longest_row() > kHiddenTopKOnTables;
          }))
        made.hidden_top_k = kHiddenTopKOnTables;
    }
    hidden_top_k_ = made.hidden_top_k;
    Random(seed).shuffle(made.trials);
    return Plan::of_generated(terms_, std::move(made.trials));
  }

  void judge(const Reach& reach) {
    terms_.subject = reach.description;
    terms_.least_tolerance = std::max(terms_.least_tolerance, reach.tolerance);
    if (reach.tolerance > terms_.max_error.value_or(1)) {
      throw SubjectLost(fmt::format(
          "rows can be forced only within a tolerance of {}, which is above --max-error",
          reach.tolerance));
    }
    report_.unreachable = reach.unreachable;
    report_.scope = reach.scope;
    const std::optional<Effort> effort = report_.setup.effort;
    if (effort && !offer_.accepts(Link::kTopP))
      add_gap("the server refuses top_p, so its nucleus was not checked");
    ServerSubject subject(client_, forcing_, offer_, reach.description);
    const Plan plan = effort ? plan_for(*effort, reach) : run_.make_plan(terms_);
    const bool with_defaults = effort > Effort::kSmoke && offer_.forces_rows();
    const std::vector<Link> unjudged = effort ? reach.unjudged.members() : std::vector<Link>();
    announce(plan, subject,
             unjudged.size() * kRequestsForEffect +
                 (with_defaults ? most_requests_for_defaults(subject, offer_) : 0));
    for (const Link penalty : unjudged) check_effect(penalty);
    run_.run_plan(plan, subject);
    if (hidden_top_k_ > 0 && report_.gaps.empty() && is_sound() && !report_.interrupted &&
        report_.ledger.longest_unsupported <= hidden_top_k_)
      report_.server += fmt::format(" It hides no top-k of up to {}.", grouped(hidden_top_k_));
    for (MistakeFinding& mistake : report_.mistakes)
      mistake.requests = subject.script_for(mistake.example.counterexample);
    report_.scope.push_back(offer_.streams
                                ? fmt::format("{} seeded requests got the same reply as a stream.",
                                              grouped(subject.streams_compared()))
                                : "The server does not stream.");

    if (!subject.first_refusal().empty())
      report_.scope.push_back("Some cases were beyond the server, the first with " +
                              subject.first_refusal() + ".");
    if (client_.drafted() > 0) {
      report_.scope.push_back(fmt::format(
          "The server decoded speculatively: it reported {} drafted tokens, and {} accepted.",
          grouped(client_.drafted()), grouped(client_.accepted())));
    }
    // A fault would be taken for a default.
    if (with_defaults && is_sound() && client_.lost().empty())
      report_.scope.push_back(describe_defaults(subject, offer_));
  }

  bool is_sound() const {
    return report_.ledger.failures == 0 && report_.ledger.used_waivers.empty();
  }

  void announce(const Plan& plan, const ServerSubject& subject, std::uint64_t needed) {
    for (std::uint64_t index = 0; index < plan.size(); ++index) {
      for (const Case& request : plan.at(index).trial.value_or(Trial()))
        needed += subject.requests_for(request);
    }
    const std::uint64_t allowed = client_.allow(needed + kSpareRequests);
    run_.announce(fmt::format(
        "that took {}; {} cases will take up to {} more, {}", grouped(client_.sent()),
        grouped(plan.size()), grouped(needed),
        allowed < needed
            ? fmt::format("but --max-requests leaves {}, which may be too few to certify",
                          grouped(allowed))
            : fmt::format("or up to {} if there are errors or failures", grouped(allowed))));
  }

  void check_effect(Link penalty) {
    const std::optional<bool> effect = has_effect(penalty, client_, forcing_, offer_);
    if (!effect) {
      report_.scope.push_back(fmt::format(
          "The server accepts {}, but whether it has any effect is unknown.", name_of(penalty)));
    } else if (*effect) {
      report_.scope.push_back(
          fmt::format("The server's {} has an effect, which was not judged.", name_of(penalty)));
    } else {
      add_gap(fmt::format(
          "the server accepts {}, but it changed no completion: it seems to be silently ignored",
          name_of(penalty)));
    }
  }

  const ServerRun& run_;
  Report& report_;
  Terms& terms_;
  std::string url_;
  Client client_;
  Offer offer_;
  std::size_t hidden_top_k_ = 0;
  Forcing forcing_{client_, offer_};
};

}  // namespace

std::vector<std::string> server_arguments(const ServerFlags& flags) {
  std::vector<std::string> words = {"--url", flags.url.value_or("")};
  if (flags.api) words.insert(words.end(), {"--api", std::string(name_of(*flags.api))});
  if (!flags.model.empty()) words.insert(words.end(), {"--model", flags.model});
  if (flags.key_variable) words.insert(words.end(), {"--api-key-env", *flags.key_variable});
  return words;
}

void judge_server(const ServerRun& run, Report& report) { ServerJudge(run, report).run(); }

}  // namespace nucert::harness
