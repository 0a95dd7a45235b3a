#include "certify/server/server_subject.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include <fmt/format.h>

#include "certify/formats/protocol.h"
#include "certify/reports/safe_text.h"
#include "certify/server/table_requests.h"
#include "harness/generate/random.h"
#include "harness/judge/streams.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

using Kind = Reply::Kind;

// Up to this many tokens are each the first of a completion, which engines sample apart from the
// rest. Only so few come with log-probabilities, which are slow and change the kernel.
constexpr std::size_t kMostSingleTokens = 16;
// It fits any context, and a lag of this much is among those that the judge tests.
constexpr std::size_t kLongestCompletion = 64;
// A few times the largest planned case, so that no single case spends the whole budget.
constexpr std::size_t kMostTokensInCase = 20000;
// A short request whose seed is a multiple of this is sent again as a stream. So a replay is too.
constexpr std::int64_t kSeedsForEachStream = 4;
// If both forms varied alike, so many of twice as many streams would differ, and no whole reply, at
// most C(24, 12) / C(48, 12) of the time, which is 4e-5.
constexpr int kTimesToBlameStream = 12;

Reply unsupported(std::string why) { return Reply::failure(Kind::kUnsupported, std::move(why)); }

bool has_one_row(const Case& request) {
  return std::all_of(request.rows.begin(), request.rows.end(),
                     [&](const Values& row) { return row == request.rows.front(); });
}

// After the first token a model has other weights, but the bias still lets only the row's tokens
// come. That is all that the judge holds a loop to, if no link is on and no frequency is counted.
bool needs_later_weights(const Case& request) {
  return request.generates() && request.tokens_due() > 1 && request.rows.front().size() > 1 &&
         (!links_on(request.settings).empty() || asks_for_stream(request));
}

bool same_choice(const Outcome& one, const Outcome& other) {
  return one.done() && other.done() && one.first().text == other.first().text &&
         one.first().stopped == other.first().stopped;
}

Completion as_stream(Completion request) {
  request.streamed = true;
  return request;
}

// The members take turns, so that each runs beside the others from start to end.
template <class Member>
std::vector<std::pair<std::size_t, const Completion*>> in_turns(
    const std::vector<Member>& members) {
  std::size_t turns = 0;
  for (const Member& member : members) turns = std::max(turns, member.requests.size());
  std::vector<std::pair<std::size_t, const Completion*>> order;
  for (std::size_t turn = 0; turn < turns; ++turn) {
    for (std::size_t member = 0; member < members.size(); ++member) {
      if (turn < members[member].requests.size())
        order.emplace_back(member, &members[member].requests[turn]);
    }
  }
  return order;
}

double log_total(const Values& row) {
  double total = 0;
  for (const double logit : row) total += std::exp(logit);
  return std::log(total);
}

}  // namespace

struct ServerSubject::Exchanges {
  ForcedRow forced;
  std::vector<Completion> requests;
  std::size_t index = 0;  // In its batch or its scenario.
  std::vector<Outcome> outcomes;
  std::string stream_fault;
};

std::vector<Completion> ServerSubject::divide(const Case& request, const Completion& model) const {
  const std::size_t due = request.tokens_due();
  const bool later_tokens_count = offer_.every_step_is_known() && due > kMostSingleTokens &&
                                  !reference::reads_history(request.settings);
  const std::size_t length = request.generates()  ? due
                             : later_tokens_count ? kLongestCompletion
                                                  : 1;
  // vLLM refuses several choices at a temperature of 0.
  const std::size_t most_choices = request.settings.greedy() ? 1 : offer_.most_choices;
  const bool tests_choices =
      due == offer_.ignored_choices && length == 1 && !request.settings.greedy();
  // Servers give choice i the seed plus i. So the case's own seed gets one choice, and the later
  // requests count on from far away, where they meet no other case's seeds.
  auto next_seed =
      static_cast<std::int64_t>(Random(request.seed).below(INT32_MAX - kMostTokensInCase));

  std::vector<Completion> requests;
  for (std::size_t left = due; left > 0;) {
    Completion part = model;
    part.max_tokens = std::min(length, left);
    part.choices = tests_choices      ? due
                   : requests.empty() ? 1
                                      : std::min(most_choices, left / part.max_tokens);
    if (request.seed >= 0 && offer_.seeds) part.seed = requests.empty() ? request.seed : next_seed;
    next_seed += static_cast<std::int64_t>(part.choices);
    left -= part.choices * part.max_tokens;
    requests.push_back(std::move(part));
  }
  return requests;
}

std::size_t ServerSubject::requests_for(const Case& request) const {
  const auto twins = [&](std::int64_t seed) { return seed % kSeedsForEachStream == 0 ? 1 : 0; };
  std::size_t count = 0;
  if (request.op == Op::kScenario) {
    for (const ScenarioRequest& one : request.scenario.requests)
      count += 1 + twins(one.seed.value_or(1));
    return count;
  }
  for (const Case& member : request.members()) {
    if (member.rows.empty() || member.tokens_due() > kMostTokensInCase) continue;
    count += divide(member, {}).size() + twins(member.seed) +
             forcing_.cost(member.rows.front(), member.settings);
  }
  return count;
}

double ServerSubject::expected_seconds(const Case& request) const {
  std::size_t tokens = 0;
  for (const Case& member : request.members()) tokens += member.tokens_due();
  return seconds_ * static_cast<double>(tokens) /
         static_cast<double>(std::max<std::size_t>(tokens_, 1));
}

std::optional<ServerSubject::Exchanges> ServerSubject::prepare(const Case& request,
                                                               std::optional<Link> left_out) {
  const std::size_t due = request.tokens_due();
  const Settings& settings = request.settings;
  if (!request.seeded() || due == 0 || due > kMostTokensInCase || !has_one_row(request) ||
      settings.input != Input::kLogits || reference::refusal(settings) ||
      reference::refusal(request.rows.front(), settings) ||
      (!offer_.every_step_is_known() && needs_later_weights(request)))
    return std::nullopt;
  std::optional<ForcedRow> forced =
      request.generates()
          ? forcing_.force(request.rows.front(), settings, request.eos_token_id, due)
          : forcing_.force(request.rows.front(), settings);
  if (!forced) return std::nullopt;
  if (left_out) forced->request.settings.erase(*left_out);
  // Between the model and the bias, only the raw row can be worked back to.
  const bool known_point =
      settings.logprobs &&
      (*settings.logprobs >= Point::kRaw ||
       !settings.chain.precedes(static_cast<Link>(*settings.logprobs), Link::kLogitBias));
  forced->request.logprobs = known_point && offer_.logprobs && due <= kMostSingleTokens &&
                             (offer_.every_step_is_known() || !request.generates());
  return Exchanges{*forced, divide(request, forced->request)};
}

std::vector<ServerSubject::Exchanges> ServerSubject::prepare_members(const Case& request,
                                                                     std::optional<Link> left_out) {
  std::vector<Exchanges> members;
  if (request.op == Op::kScenario) {
    for (const Event event : request.scenario.script) {
      if (event.kind == Event::Kind::kPreempt) return {};
      if (event.kind != Event::Kind::kAdd) continue;
      const std::optional<ForcedRow> sent = request_on_table(request, event.number, offer_);
      if (!sent) return {};
      members.push_back({*sent, {sent->request}, event.number});
    }
    return members;
  }
  for (const Case& member : request.members()) {
    std::optional<Exchanges> prepared = prepare(member, left_out);
    if (!prepared) return {};
    prepared->index = members.size();
    members.push_back(std::move(*prepared));
  }
  return members;
}

void ServerSubject::send(std::vector<Exchanges>& members) {
  const auto order = in_turns(members);
  std::vector<Completion> requests;
  for (const auto& [member, request] : order) {
    requests.push_back(*request);
    tokens_ += request->choices * request->max_tokens;
  }
  const auto start = std::chrono::steady_clock::now();
  std::vector<Outcome> outcomes = client_.complete(requests);
  seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  for (std::size_t index = 0; index < outcomes.size(); ++index)
    members[order[index].first].outcomes.push_back(std::move(outcomes[index]));
}

bool ServerSubject::has_streamed_twin(const Completion& request) const {
  return offer_.streams && request.seed && *request.seed % kSeedsForEachStream == 0 &&
         !request.streamed && !request.logprobs && request.choices == 1 &&
         request.max_tokens <= kLongestCompletion;
}

// A difference may come from the batch, or from a seed that is ignored, which the judge finds by
// itself. So it is laid to the stream only if, sent alone, the whole reply never changes and the
// stream often differs from it.
void ServerSubject::compare_streams(std::vector<Exchanges>& members) {
  std::vector<Completion> twins;
  std::vector<Exchanges*> owners;
  for (Exchanges& member : members) {
    if (!has_streamed_twin(member.requests.front()) || !member.outcomes.front().done()) continue;
    twins.push_back(as_stream(member.requests.front()));
    owners.push_back(&member);
  }
  const std::vector<Outcome> streams = client_.complete(twins);
  for (std::size_t index = 0; index < twins.size(); ++index) {
    Exchanges& member = *owners[index];
    const Outcome& whole = member.outcomes.front();
    const Outcome& stream = streams[index];
    if (!stream.done()) {
      member.outcomes.front() = stream;
    } else if (same_choice(whole, stream)) {
      ++streams_compared_;
    } else {
      int differed = 0;
      for (int agreed = 0; differed < kTimesToBlameStream && agreed <= kTimesToBlameStream &&
                           same_choice(client_.complete(member.requests.front()), whole);)
        ++(same_choice(client_.complete(twins[index]), whole) ? agreed : differed);
      const auto told = [&](const Choice& choice) {
        return client_.quote(choice.text) + (choice.stopped ? " and a stop" : " and no stop");
      };
      if (differed == kTimesToBlameStream) {
        member.stream_fault = "with one seed, the stream has " + told(stream.first()) +
                              ", but the whole reply has " + told(whole.first());
      }
    }
  }
}

std::optional<Reply> ServerSubject::failure_in(const Exchanges& exchanges) {
  for (std::size_t index = 0; index < exchanges.outcomes.size(); ++index) {
    const Outcome& outcome = exchanges.outcomes[index];
    if (outcome.kind == Outcome::Kind::kFailed) return Reply::failure(Kind::kError, outcome.why);
    if (outcome.kind == Outcome::Kind::kRefused) {
      if (first_refusal_.empty()) first_refusal_ = outcome.why;
      return unsupported(outcome.why);
    }
    if (const std::size_t wanted = exchanges.requests[index].choices;
        outcome.reply.choices.size() != wanted) {
      return Reply::failure(Kind::kMalformed, "n was " + std::to_string(wanted) +
                                                  ", but the number of choices is " +
                                                  std::to_string(outcome.reply.choices.size()));
    }
  }
  if (exchanges.stream_fault.empty()) return std::nullopt;
  return Reply::failure(Kind::kMalformed, exchanges.stream_fault);
}

Reply ServerSubject::stray_text(const Choice& choice) const {
  return Reply::failure(Kind::kMalformed, "the text " + client_.quote(choice.text) +
                                              " has a token that is not in the row");
}

Reply ServerSubject::read(const ScenarioRequest& request, const Exchanges& exchanges) {
  if (std::optional<Reply> failure = failure_in(exchanges)) return std::move(*failure);
  const Outcome& outcome = exchanges.outcomes.front();
  const std::optional<Reply> reply = reply_on_table(request, exchanges.forced, outcome.reply);
  return reply ? *reply : stray_text(outcome.first());
}

Reply ServerSubject::read(const Case& request, const Exchanges& exchanges) {
  if (std::optional<Reply> failure = failure_in(exchanges)) return std::move(*failure);
  const ForcedRow& forced = exchanges.forced;
  const Values& row = request.rows.front();
  const bool may_stop = request.generates() && request.eos_token_id >= 0 &&
                        request.eos_token_id < static_cast<Id>(row.size());
  Reply reply;
  for (const Outcome& outcome : exchanges.outcomes) {
    for (const Choice& choice : outcome.reply.choices) {
      std::optional<std::vector<Id>> tokens = tokens_in(choice.text, forced.tokens);
      if (!tokens) return stray_text(choice);
      // EOS has no text. It shows as a stop, or as tokens that were counted and not seen.
      if (may_stop) {
        const std::size_t counted =
            std::min(outcome.reply.token_count.value_or(0), request.tokens_due() + 1);
        tokens->resize(std::max(tokens->size() + (choice.stopped ? 1 : 0), counted),
                       request.eos_token_id);
      }
      reply.tokens.insert(reply.tokens.end(), tokens->begin(), tokens->end());
      for (std::size_t step = 0; forced.request.logprobs && step < tokens->size(); ++step) {
        const Id token = (*tokens)[step];
        const double given = step < choice.logprobs.size() ? choice.logprobs[step] : NAN;
        // A raw value is from before the bias, so it is moved as the bias moved its token.
        const double moved_by = row[token] - log_total(row) - forced.own_logprobs[token];
        reply.logprobs.push_back(request.settings.logprobs == Point::kRaw ? given + moved_by
                                                                          : given);
      }
    }
  }
  return reply;
}

Reply ServerSubject::answer_without(std::optional<Link> left_out, const Case& request) {
  try {
    std::vector<Exchanges> members = prepare_members(request, left_out);
    if (members.empty()) return unsupported("this case cannot be forced on a server");
    send(members);
    compare_streams(members);
    if (request.op != Op::kBatch && request.op != Op::kScenario)
      return read(request, members.front());
    Reply reply{.replies = std::vector<Reply>(members.size())};
    for (const Exchanges& member : members) {
      reply.replies[member.index] = request.op == Op::kBatch
                                        ? read(request.requests[member.index], member)
                                        : read(request.scenario.requests[member.index], member);
    }
    return reply;
  } catch (const RequestLost& lost) {
    throw SubjectLost(std::string(lost.what()) + ", for the case " + write_request(request));
  }
}

std::string ServerSubject::script_for(const Trial& trial) {
  std::string script = client_.curl_function();
  for (std::size_t number = 0; number < trial.size(); ++number) {
    const std::vector<Exchanges> members = prepare_members(trial[number], std::nullopt);
    if (members.empty()) return "";
    std::string legend = fmt::format("Case {}, whose tokens from 0 on are", number + 1);
    const auto length = [](const Exchanges& member) { return member.forced.tokens.size(); };
    for (const Token& token : std::ranges::max_element(members, {}, length)->forced.tokens)
      legend += token.text.empty() ? " (EOS)" : " " + printable(client_.name(token.text));
    script += posix_words({"printf", "%s\\n", legend}) + "\n";
    std::size_t open = 0;
    for (const auto& [member, request] : in_turns(members)) {
      const std::string label = fmt::format("request {}", members[member].index);
      script += client_.curl_call(label + ":", *request) + " &\n";
      if (has_streamed_twin(*request) && request == members[member].requests.data())
        script += client_.curl_call(label + " as a stream:", as_stream(*request)) + "\n";
      if (++open % client_.in_flight() == 0) script += "wait\n";
    }
    script += "wait\n";
  }
  return script;
}

}  // namespace nucert::harness
