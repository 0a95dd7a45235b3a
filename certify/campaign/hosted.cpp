#include "certify/campaign/hosted.h"

#include "certify/explain/certify.h"
#include "certify/formats/json.h"
#include "certify/runner/interrupt.h"
#include "harness/mutate/inputs.h"

namespace nucert::harness {
namespace {

class HostedCampaign {
 public:
  HostedCampaign(Report& report, ProcessSubject& host)
      : report_(report), host_(host), inputs_(report.setup.terms, {}) {}

  void run() {
    // A host that is lost can suggest no input, so any that makes a case will do.
    for (std::uint8_t size = 1; size != 0 && host_.has_failed(); ++size)
      try_input(fuzz::Bytes(size));
    for (Json request = {{"op", "next"}}; report_.ledger.failures == 0 && report_.gaps.empty();) {
      const Json reply = ask_host(request);
      request.erase("child");
      if (reply.contains("parent")) {
        request["child"] = child_of(reply);
      } else if (reply.contains("input")) {
        try_input(reply["input"].get<fuzz::Bytes>());
      } else {
        return;
      }
    }
  }

 private:
  Json ask_host(const Json& request) { return parse_json(host_.converse(json_text(request))); }

  fuzz::Bytes child_of(const Json& asked) {
    Random random(asked.at("seed").get<std::uint64_t>());
    const auto mutate = [&](std::uint8_t* data, std::size_t size, std::size_t capacity) {
      const Json reply = ask_host(
          {{"op", "mutate"}, {"input", fuzz::Bytes(data, data + size)}, {"capacity", capacity}});
      const auto mutated = reply.at("input").get<fuzz::Bytes>();
      return static_cast<std::size_t>(
          std::copy_n(mutated.begin(), std::min(mutated.size(), capacity), data) - data);
    };
    const auto lengths = asked.at("lengths").get<std::vector<std::uint32_t>>();
    return inputs_.child_of(asked["parent"].get<fuzz::Bytes>(),
                            {random, lengths, asked.at("capacity").get<std::size_t>(), mutate});
  }

  void try_input(const fuzz::Bytes& input) {
    Trial trial = inputs_.trial_of(input);
    if (trial.empty()) return;
    const Plan plan = Plan::of_generated(report_.setup.terms, {std::move(trial)});
    Report one{.setup = report_.setup};
    conclude(one, run_trials(plan, host_, {}, {.waivers = report_.setup.waivers}), plan, host_,
             interrupted);
    report_.add(one);
    ++report_.setup.planned;
  }

  Report& report_;
  ProcessSubject& host_;
  fuzz::Inputs inputs_;
};

}  // namespace

void run_hosted_campaign(Report& report, ProcessSubject& host) {
  try {
    HostedCampaign(report, host).run();
  } catch (const SubjectLost& error) {
    report.gaps.emplace_back(error.what());
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the caller sees that it came.
  }
  sort_by_importance(report.mistakes);
}

}  // namespace nucert::harness
