#include "properties/production_subject.h"

#include <algorithm>

#include "properties/model/counting_generator.h"
#include "properties/model/native_row.h"

namespace nucert::harness {
namespace {

nucert::Settings native(const harness::Settings& settings) {
  return {settings.top_p, settings.temperature, settings.top_k,
          settings.input == Input::kLogits ? nucert::Input::kLogits : nucert::Input::kProbabilities,
          settings.scan == Scan::kId ? nucert::Scan::kId : nucert::Scan::kRank};
}

RowView::Type native(Dtype dtype) {
  constexpr RowView::Type kTypes[] = {RowView::Type::kFloat64, RowView::Type::kFloat32,
                                      RowView::Type::kBFloat16, RowView::Type::kFloat16};
  return kTypes[static_cast<std::size_t>(dtype)];
}

// The buffers that the sampler is given. Each is its own allocation, so that ASan guards its end.
struct Buffers {
  explicit Buffers(const Case& request) : draws(request.draws), dtype(request.dtype) {
    for (const Values& row : request.rows) {
      rows.emplace_back(row.size() * byte_width(dtype));
      write_native(row, dtype, rows.back().data());
    }
  }

  std::vector<RowView> views() const {
    std::vector<RowView> all;
    all.reserve(rows.size());
    for (const std::vector<std::byte>& row : rows)
      all.emplace_back(row.data(), row.size() / byte_width(dtype), native(dtype));
    return all;
  }

  bool same_bytes(const Buffers& other) const {
    return rows == other.rows && std::ranges::equal(std::as_bytes(std::span(draws)),
                                                    std::as_bytes(std::span(other.draws)));
  }

  std::vector<std::vector<std::byte>> rows;
  Values draws;
  Dtype dtype;
};

bool is_preset(const harness::Settings& settings, Input input, Scan scan) {
  return settings == harness::Settings{.top_p = settings.top_p, .input = input, .scan = scan};
}

// The two named presets are called wherever a request is one of them.
std::vector<Token> tokens_for(const Case& request, const Buffers& buffers, Sampler& sampler,
                              CountingGenerator& generator) {
  const nucert::Settings settings = native(request.settings);
  const std::vector<RowView> rows = buffers.views();
  if (request.op == Op::kNucleus) {
    const std::span<const Token> kept = sampler.nucleus(rows.front(), settings);
    return {kept.begin(), kept.end()};
  }
  if (request.op == Op::kSampleSeeded && is_preset(request.settings, Input::kProbs, Scan::kRank) &&
      request.count > 0) {
    std::vector<Token> tokens(request.tokens_due());
    for (Token& token : tokens) token = top_p_sample(rows.front(), settings.top_p, generator);
    return tokens;
  }
  Values own_draws(request.seeded() ? request.tokens_due() : 0);
  for (double& draw : own_draws) draw = uniform_draw(generator);
  const Values& draws = request.seeded() ? own_draws : buffers.draws;
  if (!request.generates()) {
    std::vector<Token> tokens(draws.size());
    sampler.sample(rows.front(), settings, draws, tokens);
    return tokens;
  }
  if (request.dtype == Dtype::kF64 && is_preset(request.settings, Input::kLogits, Scan::kId)) {
    return top_p_sampling(request.rows, draws, settings.top_p, request.eos_token_id,
                          request.max_new_tokens);
  }
  return sampler.generate(rows, draws, settings, request.eos_token_id, request.max_new_tokens);
}

}  // namespace

Reply ProductionSubject::answer(const Case& request) {
  Reply reply;
  if (request.op == Op::kBatch) {
    for (const Case& member : request.requests) reply.replies.push_back(answer(member));
    return reply;
  }
  const Buffers buffers(request);
  const Buffers original = buffers;
  const Case asked = request;
  CountingGenerator generator(request.seeded() ? request.seed : 0);
  try {
    const ScopedFloatMode mode(float_mode_);
    const std::vector<Token> tokens = tokens_for(asked, buffers, sampler_, generator);
    reply.tokens.assign(tokens.begin(), tokens.end());
    if (request.op == Op::kSampleSeeded) reply.draws_used = generator.uses();
  } catch (const InvalidInput& error) {
    reply = Reply::failure(Reply::Kind::kError, error.what());
  } catch (const PrecisionLimit& error) {
    reply = Reply::failure(Reply::Kind::kUnsupported, error.what());
  }
  // top_p_sampling reads the rows of `asked` itself.
  reply.input_changed = !buffers.same_bytes(original) ||
                        (request.generates() && !Buffers(asked).same_bytes(original));
  return reply;
}

bool ProductionSubject::restart() {
  sampler_ = Sampler();
  return true;
}

}  // namespace nucert::harness
