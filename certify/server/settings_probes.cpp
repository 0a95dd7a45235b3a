#include "certify/server/settings_probes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// Each of 128 nearly equal tokens is then missed about once in a thousand runs.
constexpr std::size_t kDraws = 1200;
constexpr double kLeastMinP = 0.002;
// They narrow min-p to 0.6% of itself.
constexpr int kHalvings = 10;
// Tokens that should come are missed once in e^14 tries.
constexpr double kExpectedHits = 14;

struct NoAnswer {};

Case unseeded(Values row, std::size_t count) {
  return {.op = Op::kSampleSeeded,
          .rows = {std::move(row)},
          .seed = -1,
          .count = static_cast<std::int64_t>(count)};
}

// Token 0 is the heavy one, and each other has this ratio to it.
Values heavy_and_light(std::size_t length, double ratio) {
  Values row(length, std::log(ratio));
  row.front() = 0;
  return row;
}

Case min_p_case(std::size_t length, double ratio) {
  const double draws = kExpectedHits / std::log1p(static_cast<double>(length - 1) * ratio);
  return unseeded(heavy_and_light(length, ratio), static_cast<std::size_t>(std::ceil(draws)));
}

class Defaults {
 public:
  Defaults(ServerSubject& subject, const Offer& offer) : subject_(subject), offer_(offer) {}

  std::string of(Link link) {
    link_ = link;
    try {
      if (kPenalties.has(link)) return penalty();
      return link == Link::kTemperature ? temperature()
             : link == Link::kMinP      ? min_p()
                                        : top_k_or_p();
    } catch (const NoAnswer&) {
      return "unknown";
    }
  }

 private:
  std::vector<Id> ask(const Case& request) {
    const Reply reply = subject_.answer_without(link_, request);
    if (reply.kind != Reply::Kind::kAnswer || reply.tokens.size() != request.tokens_due())
      throw NoAnswer();
    return reply.tokens;
  }

  // The light tokens weigh as much as the heavy one at a temperature of 1.
  std::string temperature() {
    const auto lights = static_cast<double>(length_ - 1);
    const std::vector<Id> tokens = ask(unseeded(heavy_and_light(length_, 1 / lights), kDraws));
    const auto heavy = static_cast<double>(std::count(tokens.begin(), tokens.end(), 0));
    if (heavy == kDraws) return "0, or near it";
    return fmt::format("about {:.1f}",
                       std::log(lights) / std::log(lights * heavy / (kDraws - heavy)));
  }

  std::string top_k_or_p() {
    Values row;
    Values sums = {0};
    while (row.size() < length_) {
      row.push_back(-0.5 * static_cast<double>(row.size()) / static_cast<double>(length_));
      sums.push_back(sums.back() + std::exp(row.back()));
    }
    const std::vector<Id> tokens = ask(unseeded(row, kDraws));
    const std::size_t kept = std::set(tokens.begin(), tokens.end()).size();
    // One token may be missing by chance.
    if (link_ == Link::kTopK)
      return kept + 1 < length_ ? std::to_string(kept) : fmt::format("off, or above {}", kept - 1);
    return kept + 1 < length_ ? fmt::format("about {:.2f}",
                                            std::midpoint(sums[kept - 1], sums[kept]) / sums.back())
                              : "1, or near it";
  }

  std::string min_p() {
    const auto keeps = [&](double ratio) {
      const std::vector<Id> tokens = ask(min_p_case(length_, ratio));
      return *std::max_element(tokens.begin(), tokens.end()) > 0;
    };
    if (keeps(kLeastMinP)) return fmt::format("off, or below {}", kLeastMinP);
    Range range{kLeastMinP, 1};
    const auto middle = [&] { return std::sqrt(range.least * range.most); };
    for (int step = 0; step < kHalvings; ++step) {
      const double ratio = middle();
      (keeps(ratio) ? range.most : range.least) = ratio;
    }
    return fmt::format("about {:.2g}", middle());
  }

  // Token 0 is in the history, and is just ahead of token 1 or just behind it.
  std::string penalty() {
    const bool in_prompt = reads_prompt(link_, subject_.description().history);
    if (!offer_.greedy || !(in_prompt || offer_.every_step_is_known())) throw NoAnswer();
    const auto winner = [&](double lead) {
      Case request{.op = Op::kGenerateSeeded, .settings = {.temperature = 0}, .seed = -1};
      request.rows.assign(in_prompt ? 1 : 2, {4 + lead, 4});
      request.max_new_tokens = static_cast<std::int64_t>(request.rows.size());
      if (in_prompt) request.settings.prompt_tokens = {0};
      return ask(request).back();
    };
    const double lead = 0.005 + 2 * offer_.logit_error;
    return winner(lead) == 0 && winner(-lead) == 1 ? "off" : "on";
  }

  ServerSubject& subject_;
  const Offer& offer_;
  std::size_t length_ = std::min(offer_.tokens.size(), kUsualTokens);
  Link link_{};
};

}  // namespace

std::string describe_defaults(ServerSubject& subject, const Offer& offer) {
  Defaults defaults(subject, offer);
  std::string text;
  for (const auto& [link, off] : offer.neutral.settings)
    text += fmt::format("{}{} {}", text.empty() ? "" : "; ", name_of(link), defaults.of(link));
  return text.empty() ? "" : "A setting that a request leaves out was measured as: " + text + ".";
}

std::uint64_t most_requests_for_defaults(const ServerSubject& subject, const Offer& offer) {
  // Each penalty takes two requests, after their prompt has been measured.
  constexpr std::uint64_t kForPenalties = 10;
  const std::size_t length = std::min(offer.tokens.size(), kUsualTokens);
  return 3 * subject.requests_for(unseeded(Values(length), kDraws)) + kForPenalties +
         (kHalvings + 1) * std::max(subject.requests_for(min_p_case(length, kLeastMinP)),
                                    subject.requests_for(unseeded(Values(length), 16)));
}

// Six tokens and twelve steps must repeat a token, and a penalty then moves its logit by about 2.
std::optional<bool> has_effect(Link penalty, Client& client, Forcing& forcing, const Offer& offer) {
  const std::optional<ForcedRow> forced = forcing.force(Values(6, 4), {});
  if (!forced || !offer.seeds) return std::nullopt;
  const auto texts_with = [&](double setting) {
    std::vector<Completion> requests(kRequestsForEffect / 3, forced->request);
    for (std::size_t index = 0; index < requests.size(); ++index) {
      requests[index].settings[penalty] = setting;
      requests[index].seed = static_cast<std::int64_t>(index) + 1;
      requests[index].max_tokens = 12;
    }
    std::vector<std::string> texts;
    // One at a time, since a batch may round differently.
    for (const Completion& request : requests) {
      const Outcome outcome = client.complete(request);
      texts.push_back(outcome.done() ? outcome.first().text : "");
    }
    return texts;
  };
  const double off = reference::rule_of(penalty).off;
  const std::vector<std::string> plain = texts_with(off);
  if (std::count(plain.begin(), plain.end(), "") > 0 || plain != texts_with(off))
    return std::nullopt;
  return plain != texts_with(penalty == Link::kRepetitionPenalty ? 1.25 : 2);
}

}  // namespace nucert::harness
