#include "harness/deviations/prober.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/generate/stored.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

constexpr std::size_t kEvenDraws = 32;
// It underflows in a double at any temperature up to 10, and float16 holds it.
constexpr double kPaddingLogit = -8192;
// A loop is sent its row for each token, so this bounds the size of a request.
constexpr std::size_t kMostLoopValues = std::size_t{1} << 20;
// Under a penalty only a loop's first token has the probe's history, so each costs a request.
constexpr std::size_t kMostSingleSteps = 64;

bool has_wide_margin(const Probe& probe) {
  Values row = reference::edited(probe.logits, probe.settings);
  std::sort(row.begin(), row.end(), std::greater<>());
  if (std::adjacent_find(row.begin(), row.end()) != row.end()) return false;
  row.resize(reference::survivors(row.size(), probe.settings));
  for (double& value : row) value = std::exp(value / probe.settings.temperature);
  std::partial_sum(row.begin(), row.end(), row.begin());
  return std::none_of(row.begin(), row.end(), [&](double sum) {
    return std::abs(sum / row.back() - probe.settings.top_p) < 2 * kEverydaySlack;
  });
}

void turn_on(Link link, Probe& probe, Random& random) {
  Settings& settings = probe.settings;
  const std::size_t length = probe.logits.size();
  const auto token = [&] { return static_cast<Id>(random.below(length)); };
  if (link == Link::kTemperature) settings.temperature = random.pick({0.5, 2.0, 0.75, 1.5});
  if (link == Link::kTopK) settings.top_k = static_cast<Id>(random.between(2, length - 1));
  if (link == Link::kMinP) settings.min_p = random.pick({0.1, 0.2, 0.3, 0.5});
  if (link == Link::kLogitBias)
    settings.logit_bias = {{token(), random.pick({1.0, 2.0, -1.0, -2.0})}};
  if (link == Link::kRepetitionPenalty) settings.repetition_penalty = random.pick({2.0, 1.5, 3.0});
  if (link == Link::kPresencePenalty) settings.presence_penalty = random.pick({1.0, 2.0, 0.5});
  if (link == Link::kFrequencyPenalty) settings.frequency_penalty = random.pick({1.0, 0.5, 0.75});
  if (!kPenalties.has(link) || !settings.output_tokens.empty()) return;
  settings.output_tokens.assign(random.between(1, 3), token());
  if (random.one_in(2)) settings.output_tokens.push_back(token());
  settings.prompt_tokens.resize(random.below(4));
  std::ranges::generate(settings.prompt_tokens, token);
}

// The row stays whole if the answer rests on its padding.
void drop_padding(Answer& answer, std::size_t head, std::size_t length) {
  const auto padding = [&](Id id) {
    return id >= static_cast<Id>(head) && id < static_cast<Id>(length);
  };
  std::vector<Id>& tokens = answer.reply.tokens;
  const bool kept_set = answer.request.op == Op::kNucleus;
  if ((kept_set ? !tokens.empty() && std::all_of(tokens.begin(), tokens.end(), padding)
                : std::any_of(tokens.begin(), tokens.end(), padding)))
    return;
  std::erase_if(tokens, padding);
  if (answer.reply.kept) std::erase_if(*answer.reply.kept, padding);
  answer.request.rows.front().resize(head);
}

}  // namespace

Budgeted::Budgeted(Subject& subject, double seconds, int crashes)
    : subject_(subject), seconds_(seconds), crashes_(crashes) {}

Reply Budgeted::answer(const Case& request) {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  if (crashes_ < 0 || spent.count() + subject_.expected_seconds(request) > seconds_)
    throw OutOfBudget();
  Reply reply = subject_.answer(request);
  if (reply.needs_restart())
    crashes_ = subject_.restart() && reply.kind != Reply::Kind::kHang ? crashes_ - 1 : -1;
  return reply;
}

Probe everyday_probe(std::size_t number, EnumSet<Link> links) {
  constexpr std::array<std::size_t, 10> kLengths = {3, 4, 3, 5, 4, 6, 8, 5, 7, 12};
  Random random(number);
  for (;;) {
    Probe probe{.logits = {random.pick({2.0, 1.0, 3.0, 0.0})}, .slack = kEverydaySlack};
    const std::size_t length = kLengths.at(number % kLengths.size());
    while (probe.logits.size() < length) {
      const double gap = length <= 4 ? random.pick({0.5, 1.0}) : random.pick({0.25, 0.25, 0.5});
      probe.logits.push_back(probe.logits.back() - (length > 8 ? gap / 2 : gap));
    }
    if (number > 0) random.shuffle(probe.logits);
    probe.settings.top_p = number < 3 ? random.pick({0.7, 0.8, 0.9})
                                      : random.pick({0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95});
    for (const Link link : links.members()) turn_on(link, probe, random);
    if (has_wide_margin(probe)) return probe;
  }
}

Values slope(std::size_t length, double drop) {
  Values logits(length);
  for (std::size_t id = 1; id < length; ++id)
    logits[id] = -drop * static_cast<double>(id) / static_cast<double>(length);
  return logits;
}

Case Prober::question(const Probe& probe) const {
  Case request{.op = form_.op == Op::kNucleus   ? Op::kNucleus
                     : kSeededOps.has(form_.op) ? Op::kSampleSeeded
                                                : Op::kSample,
               .settings = form_.conformed(probe.settings),
               .dtype = form_.dtype};
  request.rows = {
      form_.row_from({probe.logits.begin(), probe.logits.end()}, request.settings.temperature)};
  std::size_t tokens = probe.tokens;
  if (kLoopOps.has(form_.op)) {
    const std::size_t length = form_.length_near(std::max(probe.logits.size(), probe.length));
    tokens = std::min(tokens, reference::reads_history(request.settings)
                                  ? kMostSingleSteps
                                  : std::max<std::size_t>(kMostLoopValues / length, 4));
  }
  if (request.seeded()) request.count = static_cast<std::int64_t>(tokens);
  if (request.op != Op::kSample) return request;
  request.draws = probe.draws;
  request.uniform_draws = !form_.maps_draws();
  if (request.uniform_draws) {
    Random random(static_cast<std::uint64_t>(seed_));
    request.draws.resize(tokens);
    for (double& draw : request.draws) draw = random.unit();
  } else if (request.draws.empty()) {
    // Each is 61/128 of the way through its own part, so none lies on a simple fraction.
    const std::size_t count = std::min(kEvenDraws, tokens);
    for (std::size_t i = 0; i < count; ++i)
      request.draws.push_back((static_cast<double>(i) + 61.0 / 128) / static_cast<double>(count));
  }
  for (double& draw : request.draws) draw = form_.draw_near(draw);
  return request;
}

std::optional<Case> Prober::padded(Case request, std::size_t length) const {
  const double padding =
      form_.input == Input::kProbs
          ? (terms().has(Feature::kMasks) ? 0 : smallest_positive(form_.dtype))
          : std::max(kPaddingLogit, -form_.logit_limit(request.settings.temperature));
  for (Values& row : request.rows)
    row.resize(form_.length_near(std::max(row.size(), length)), padding);
  return fit_to_subject(request, terms());
}

std::optional<Case> Prober::request_for(Case question, std::size_t length) const {
  if (kLoopOps.has(form_.op)) {
    const std::size_t steps = question.tokens_due();
    question.rows.resize(steps, Values(question.rows.front()));
    question.max_new_tokens = static_cast<std::int64_t>(steps);
    question.eos_token_id =
        static_cast<Id>(form_.length_near(std::max(question.longest_row(), length)));
    question.count = 0;
    question.op = form_.op;
  }
  if (question.seeded()) question.seed = seed_;
  return padded(std::move(question), length);
}

std::optional<Probed> Prober::ask(const Probe& probe) {
  const std::size_t head = probe.logits.size();
  const std::size_t length = form_.length_near(std::max(head, probe.length));
  if (length < head) return std::nullopt;
  const Case whole = question(probe);
  const bool singly = kLoopOps.has(form_.op) && reference::reads_history(whole.settings);
  std::optional<Probed> probed;
  for (std::size_t part = 0; part < (singly ? whole.tokens_due() : 1); ++part) {
    Case asked = whole;
    if (singly && asked.seeded()) asked.count = 1;
    if (singly && !asked.seeded()) asked.draws = {whole.draws[part]};
    // Seeds that are far apart stay unrelated in a subject that adds the step to them.
    seed_ += 100'003;
    seed_ %= INT32_MAX;
    const std::optional<Case> request = request_for(std::move(asked), length);
    if (!request) return std::nullopt;
    const Reply reply = subject_.answer(*request);
    const std::vector<Answer> answers = answers_to(*request, reply);
    if (reply.kind == Reply::Kind::kUnsupported || answers.size() != 1) return std::nullopt;
    if (probed) {
      pool(probed->answer, answers.front());
    } else {
      probed = {answers.front(), *request};
    }
  }
  if (!probed) return std::nullopt;
  Answer& answer = probed->answer;
  answer.slack = probe.slack;
  keep_only(probe.logprobs ? Check::kLogProbability : Check::kStep, answer.reply);
  // A list would not fit the row once its padding is dropped.
  answer.reply.listed.clear();
  if (length > head) drop_padding(answer, head, length);
  return probed;
}

std::optional<std::size_t> Prober::depth(Probe probe) {
  // A draw still nearer to 1 would often need the fallback.
  if (probe.draws.empty()) probe.draws = {1 - std::max(0x1p-16, 4 * roundoff(form_.arithmetic()))};
  const std::optional<Probed> probed = ask(probe);
  if (!probed || probed->answer.reply.kind != Reply::Kind::kAnswer) return std::nullopt;
  const Reply& reply = probed->answer.reply;
  const std::vector<Id>& ids = reply.kept ? *reply.kept : reply.tokens;
  if (ids.empty()) return std::nullopt;
  const Id last = *std::max_element(ids.begin(), ids.end());
  if (last < 0 || last >= static_cast<Id>(probe.logits.size())) return std::nullopt;
  return last + 1;
}

std::optional<Range> bisect(Range range, double width,
                            const std::function<std::optional<bool>(double)>& above) {
  const Range given = range;
  while (range.most - range.least > width) {
    const double middle = std::midpoint(range.least, range.most);
    const std::optional<bool> is_above = above(middle);
    if (!is_above) return std::nullopt;
    (*is_above ? range.most : range.least) = middle;
  }
  // An end that never moved was never tested, so the point may lie beyond it.
  if (range.least == given.least || range.most == given.most) return std::nullopt;
  return range;
}

double roundest(Range range) {
  const double middle = std::midpoint(range.least, range.most);
  for (double parts = 1; parts < 1e15; parts *= 10) {
    for (const double finer : {parts, 2 * parts}) {
      if (const double round = std::round(middle * finer) / finer; range.has(round)) return round;
    }
  }
  return middle;
}

}  // namespace nucert::harness::diagnose
