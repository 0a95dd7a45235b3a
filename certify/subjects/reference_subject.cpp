#include "certify/subjects/reference_subject.h"

#include "harness/model/counting_generator.h"
#include "harness/model/scenario_rules.h"
#include "reference/exact.h"

namespace nucert::harness {
namespace {

// How many steps the script gives a request before it is removed, if it is.
std::size_t steps_for(const Scenario& scenario, std::size_t request) {
  std::size_t steps = 0;
  for (const Event event : scenario.script) {
    if (event == Event{Event::Kind::kRemove, request}) return steps;
    if (event == Event{Event::Kind::kAdd, request}) steps = 0;
    if (event.kind == Event::Kind::kStep) steps += event.number;
  }
  return SIZE_MAX;
}

// The requests are independent, and neither drafts nor preemption change them. So each runs alone.
Reply reply_to_scenario(const Case& scenario) {
  Reply whole;
  for (const ScenarioRequest& request : scenario.scenario.requests) {
    const std::size_t steps = steps_for(scenario.scenario, whole.replies.size());
    CountingGenerator generator(request.seed.value_or(-1 - std::ssize(whole.replies)));
    Reply& reply = whole.replies.emplace_back();
    for (Settings settings = request.settings;
         reply.tokens.size() < steps && !request.is_over(reply.tokens);) {
      const Id last = request.last_token(reply.tokens);
      const Values row = masked_row(scenario, request, reply.tokens);
      reference::ExactStep step(row, settings);
      const Id token = step.sample(generator.draw());
      if (settings.logprobs == Point::kRaw) {
        const reference::ExactStep unmasked(reference::entry_after(scenario.rows, last), settings);
        reply.logprobs.push_back(unmasked.log_probability(token));
      } else if (settings.logprobs) {
        reply.logprobs.push_back(step.log_probability(token));
      }
      reply.tokens.push_back(token);
      if (reference::reads_history(settings)) settings.output_tokens.push_back(token);
    }
  }
  return whole;
}

Reply reply_to_single(const Case& request) {
  reference::require_valid(reference::refusal(request.settings));
  CountingGenerator generator(request.seed);
  Reply reply;
  const auto sample = [&](reference::ExactStep& step, std::size_t index) {
    const Id token = step.sample(request.seeded() ? generator.draw() : request.draws[index]);
    reply.tokens.push_back(token);
    if (request.settings.logprobs) reply.logprobs.push_back(step.log_probability(token));
    return token;
  };
  if (request.generates()) {
    const std::size_t draws = request.seeded() ? request.rows.size() : request.draws.size();
    reference::generate(request.rows.size(), draws, request.eos_token_id, request.max_new_tokens,
                        [&](std::size_t index) {
                          reference::ExactStep step(request.rows[index],
                                                    request.settings_after(reply.tokens));
                          return sample(step, index);
                        });
    return reply;
  }
  reference::ExactStep step(request.rows.front(), request.settings);
  if (request.op == Op::kNucleus) return Reply::answer(step.nucleus());
  for (std::size_t index = 0; index < request.tokens_due(); ++index) sample(step, index);
  return reply;
}

}  // namespace

bool meets_precision_limit(const Case& request) {
  CountingGenerator generator(request.seed);
  std::vector<Id> tokens;
  try {
    std::optional<reference::ExactStep> step;
    const std::size_t due = request.op == Op::kNucleus ? 0 : request.tokens_due();
    if (!request.generates()) step.emplace(request.rows.front(), request.settings);
    for (std::size_t index = 0; index < due; ++index) {
      if (request.generates()) step.emplace(request.rows[index], request.settings_after(tokens));
      tokens.push_back(step->sample(request.seeded() ? generator.draw() : request.draws[index]));
      if (step->met_precision_limit()) return true;
      if (request.generates() && tokens.back() == request.eos_token_id) break;
    }
    return step && step->met_precision_limit();
  } catch (const std::invalid_argument&) {
    return false;
  } catch (const reference::Undecided&) {
    return true;
  }
}

ReferenceSubject::ReferenceSubject() : description_(whole_contract("nucert reference")) {
  description_.ops = EnumSet<Op>::all();
  description_.features |= kScenarioFeatures;
}

Reply ReferenceSubject::answer(const Case& request) {
  try {
    Reply whole;
    switch (request.body()) {
      case Body::kRow:
      case Body::kLoop:
        return reply_to_single(request);
      case Body::kScenario:
        return reply_to_scenario(request);
      case Body::kBatch:
        for (const Case& member : request.requests) whole.replies.push_back(answer(member));
    }
    return whole;
  } catch (const std::invalid_argument& error) {
    return Reply::failure(Reply::Kind::kError, error.what());
  } catch (const reference::Undecided& error) {
    return Reply::failure(Reply::Kind::kUnsupported, error.what());
  }
}

}  // namespace nucert::harness
