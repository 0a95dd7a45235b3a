#include "certify/server/server_subject.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "certify/formats/protocol.h"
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

// Nothing if the text holds anything but these tokens.
std::optional<std::vector<Id>> tokens_in(std::string_view text, const std::vector<Token>& row) {
  std::vector<Id> tokens;
  while (!text.empty()) {
    const auto next = std::find_if(row.begin(), row.end(), [&](const Token& token) {
      return !token.text.empty() && text.starts_with(token.text);
    });
    if (next == row.end()) return std::nullopt;
    tokens.push_back(next - row.begin());
    text.remove_prefix(next->text.size());
  }
  return tokens;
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
  std::vector<Outcome> outcomes;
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
  std::size_t count = 0;
  for (const Case& member : request.members()) {
    if (member.rows.empty() || member.tokens_due() > kMostTokensInCase) continue;
    count += divide(member, {}).size() + forcing_.cost(member.rows.front(), member.settings);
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
  forced->request.logprobs = known_point && due <= kMostSingleTokens &&
                             (offer_.every_step_is_known() || !request.generates());
  return Exchanges{*forced, divide(request, forced->request), {}};
}

// The members take turns, so that each runs beside the others from start to end.
void ServerSubject::send(std::vector<Exchanges>& members) {
  std::size_t turns = 0;
  for (const Exchanges& member : members) turns = std::max(turns, member.requests.size());
  std::vector<Completion> requests;
  std::vector<Exchanges*> owners;
  for (std::size_t turn = 0; turn < turns; ++turn) {
    for (Exchanges& member : members) {
      if (turn >= member.requests.size()) continue;
      requests.push_back(member.requests[turn]);
      owners.push_back(&member);
      tokens_ += requests.back().choices * requests.back().max_tokens;
    }
  }
  const auto start = std::chrono::steady_clock::now();
  std::vector<Outcome> outcomes = client_.complete(requests);
  seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  for (std::size_t index = 0; index < outcomes.size(); ++index)
    owners[index]->outcomes.push_back(std::move(outcomes[index]));
}

Reply ServerSubject::read(const Case& request, const Exchanges& exchanges) {
  const ForcedRow& forced = exchanges.forced;
  const Values& row = request.rows.front();
  const bool may_stop = request.generates() && request.eos_token_id >= 0 &&
                        request.eos_token_id < static_cast<Id>(row.size());
  Reply reply;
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
    for (const Choice& choice : outcome.reply.choices) {
      std::optional<std::vector<Id>> tokens = tokens_in(choice.text, forced.tokens);
      if (!tokens) {
        return Reply::failure(Kind::kMalformed, "the text " + client_.quote(choice.text) +
                                                    " has a token that logit_bias had ruled out");
      }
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
    std::vector<Exchanges> members;
    for (const Case& member : request.members()) {
      std::optional<Exchanges> prepared = prepare(member, left_out);
      if (!prepared) return unsupported("this case cannot be forced on a server");
      members.push_back(std::move(*prepared));
    }
    send(members);
    if (request.op != Op::kBatch) return read(request, members.front());
    Reply reply;
    for (std::size_t index = 0; index < members.size(); ++index)
      reply.replies.push_back(read(request.requests[index], members[index]));
    return reply;
  } catch (const RequestLost& lost) {
    throw SubjectLost(std::string(lost.what()) + ", for the case " + write_request(request));
  }
}

}  // namespace nucert::harness
