#include "certify/server/server_run.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/reports/wording.h"
#include "certify/server/reach.h"
#include "certify/server/server_trials.h"
#include "certify/server/settings_probes.h"
#include "certify/server/survey.h"

namespace nucert::harness {
namespace {

// Beyond the plan, for requests that are sent again, and for shrinking and diagnosing failures.
constexpr std::uint64_t kSpareRequests = 10000;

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
        client_({url_, key_from(run.flags.key_variable), run.in_flight, run.timeout,
                 run.flags.max_requests}) {}

  void run() {
    const Overlay& overlay = report_.subject_setup.overlay;
    // A mistake in --like or --declare is found before anything is sent.
    overlaid(whole_contract(url_), overlay);
    terms_.subject = {.name = url_, .ops = {Op::kSampleSeeded}};
    try {
      run_.announce(fmt::format("sending up to {} requests to {}, to find out what it offers",
                                grouped(client_.allow(kMostSurveyRequests)), url_));
      survey(client_, forcing_, offer_, run_.flags.model, overlay.like);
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
    Properties unreachable;
    for (const auto& [property, why] : reach.unreachable) unreachable.add(property);

    ServerSubject subject(client_, forcing_, offer_, reach.description);
    const Plan plan = effort
                          ? Plan::of_generated(terms_, server_trials(terms_, offer_, unreachable,
                                                                     *effort, report_.setup.seed))
                          : run_.make_plan(terms_);
    const bool with_defaults = effort > Effort::kSmoke;
    const std::vector<Link> unjudged = effort ? reach.unjudged.members() : std::vector<Link>();
    announce(plan, subject,
             unjudged.size() * kRequestsForEffect +
                 (with_defaults ? most_requests_for_defaults(subject, offer_) : 0));
    for (const Link penalty : unjudged) check_effect(penalty);
    run_.run_plan(plan, subject);

    if (!subject.first_refusal().empty())
      report_.scope.push_back("Some cases were beyond the server, the first with " +
                              subject.first_refusal() + ".");
    if (client_.drafted() > 0) {
      report_.scope.push_back(fmt::format(
          "The server decoded speculatively: it reported {} drafted tokens, and {} accepted.",
          grouped(client_.drafted()), grouped(client_.accepted())));
    }
    // A fault would be taken for a default.
    const bool sound = report_.ledger.failures == 0 &&
                       std::ranges::none_of(report_.mistakes, &MistakeFinding::waived);
    if (with_defaults && sound && client_.lost().empty())
      report_.scope.push_back(describe_defaults(subject, offer_));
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
  Forcing forcing_{client_, offer_};
};

}  // namespace

std::vector<std::string> server_arguments(const ServerFlags& flags) {
  std::vector<std::string> words = {"--url", flags.url.value_or("")};
  if (!flags.model.empty()) words.insert(words.end(), {"--model", flags.model});
  if (flags.key_variable) words.insert(words.end(), {"--api-key-env", *flags.key_variable});
  return words;
}

void judge_server(const ServerRun& run, Report& report) { ServerJudge(run, report).run(); }

}  // namespace nucert::harness
