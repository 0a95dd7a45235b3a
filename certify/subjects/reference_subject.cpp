#include "certify/subjects/reference_subject.h"

#include "harness/model/counting_generator.h"
#include "reference/exact.h"

namespace nucert::harness {
namespace {

std::vector<Id> tokens_for(const Case& request) {
  if (const auto why = reference::refusal(request.settings)) throw std::invalid_argument(*why);
  CountingGenerator generator(request.seed);
  const auto draw = [&](std::size_t index) {
    return request.seeded() ? generator.draw() : request.draws[index];
  };
  if (request.generates()) {
    const std::size_t draws = request.seeded() ? request.rows.size() : request.draws.size();
    return reference::generate(
        request.rows.size(), draws, request.eos_token_id, request.max_new_tokens,
        [&](std::size_t step) {
          return reference::ExactStep(request.rows[step], request.settings).sample(draw(step));
        });
  }
  reference::ExactStep step(request.rows.front(), request.settings);
  if (request.op == Op::kNucleus) return step.nucleus();
  std::vector<Id> tokens;
  for (std::size_t index = 0; index < request.tokens_due(); ++index)
    tokens.push_back(step.sample(draw(index)));
  return tokens;
}

}  // namespace

Reply ReferenceSubject::answer(const Case& request) {
  if (request.op == Op::kBatch) {
    Reply reply;
    for (const Case& member : request.requests) reply.replies.push_back(answer(member));
    return reply;
  }
  try {
    return Reply::answer(tokens_for(request));
  } catch (const std::invalid_argument& error) {
    return Reply::failure(Reply::Kind::kError, error.what());
  } catch (const reference::Undecided& error) {
    return Reply::failure(Reply::Kind::kUnsupported, error.what());
  }
}

}  // namespace nucert::harness
