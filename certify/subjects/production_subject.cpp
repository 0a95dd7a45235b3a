#include "certify/subjects/production_subject.h"

#include <algorithm>

#include "certify/subjects/row_type.h"
#include "harness/model/counting_generator.h"
#include "harness/model/native_row.h"
#include "nucert/batch.h"

namespace nucert::harness {
namespace {

nucert::Settings native(const harness::Settings& settings) {
  return {settings.top_p, settings.temperature, settings.top_k,
          settings.input == Input::kLogits ? nucert::Input::kLogits : nucert::Input::kProbabilities,
          settings.scan == Scan::kId ? nucert::Scan::kId : nucert::Scan::kRank};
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
      all.emplace_back(row.data(), row.size() / byte_width(dtype), row_type(dtype));
    return all;
  }

  bool same_bytes(const Buffers& other) const {
    const auto mine = std::as_bytes(std::span(draws));
    const auto theirs = std::as_bytes(std::span(other.draws));
    return rows == other.rows && std::equal(mine.begin(), mine.end(), theirs.begin(), theirs.end());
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

// The protocol has no op for these calls, so on short rows they are held to the judged answer.
bool other_calls_agree(const Case& request, const Buffers& buffers, Sampler& sampler,
                       const std::vector<Token>& tokens) {
  if (request.generates() || request.seeded() || tokens.empty() || request.longest_row() > 4096)
    return true;
  const RowView row = buffers.views().front();
  if (request.op == Op::kSample) {
    const DetailedSample detail =
        sampler.sample_in_detail(row, native(request.settings), request.draws.front());
    return detail.token == tokens.front() && detail.log_probability <= 1e-12 &&
           std::binary_search(detail.nucleus.begin(), detail.nucleus.end(), detail.token);
  }
  const std::size_t width = row.element_bytes();
  std::vector<std::byte> filtered = buffers.rows.front();
  std::vector<std::byte> expected(filtered.size());
  write_native(Values(row.size(), reference::mask_value(request.settings.input)), request.dtype,
               expected.data());
  for (const Token token : tokens)
    std::copy_n(&filtered[token * width], width, &expected[token * width]);
  return sampler.filter(row, native(request.settings), filtered.data()) == tokens.size() &&
         filtered == expected;
}

}  // namespace

Reply ProductionSubject::answer(const Case& request) {
  if (request.op == Op::kBatch) return answer_batch(request.requests);
  // The sampler sees only these copies. top_p_sampling reads the rows of `asked` itself.
  const Buffers buffers(request);
  const Case asked = request;  // NOLINT(performance-unnecessary-copy-initialization)
  CountingGenerator generator(request.seeded() ? request.seed : 0);
  Reply reply;
  try {
    const ScopedFloatMode mode(float_mode_);
    const std::vector<Token> tokens = tokens_for(asked, buffers, sampler_, generator);
    reply.tokens.assign(tokens.begin(), tokens.end());
    if (request.op == Op::kSampleSeeded) reply.draws_used = generator.uses();
    if (!other_calls_agree(asked, buffers, sampler_, tokens))
      reply = Reply::failure(Reply::Kind::kError,
                             "filter or sample_in_detail disagrees with this answer");
  } catch (const InvalidInput& error) {
    reply = Reply::failure(Reply::Kind::kError, error.what());
  } catch (const PrecisionLimit& error) {
    reply = Reply::failure(Reply::Kind::kUnsupported, error.what());
  }
  const Buffers original(request);
  reply.input_changed = !buffers.same_bytes(original) ||
                        (request.generates() && !Buffers(asked).same_bytes(original));
  return reply;
}

// Draws from rows of one dtype go through BatchSampler, with a gap between the rows.
Reply ProductionSubject::answer_batch(const std::vector<Case>& requests) {
  const Case& first = requests.front();
  Reply reply;
  if (first.op != Op::kSample || first.draws.empty() ||
      std::any_of(requests.begin(), requests.end(),
                  [&](const Case& row) { return row.dtype != first.dtype; })) {
    for (const Case& request : requests) reply.replies.push_back(answer(request));
    return reply;
  }
  const std::size_t length = first.rows.front().size();
  const std::size_t stride = length + 3;
  std::vector<std::byte> memory(requests.size() * stride * byte_width(first.dtype),
                                std::byte{0x7F});
  std::vector<nucert::Settings> settings;
  for (const Case& request : requests) {
    write_native(request.rows.front(), first.dtype,
                 memory.data() + settings.size() * stride * byte_width(first.dtype));
    settings.push_back(native(request.settings));
  }
  const BatchView rows({memory.data(), length, row_type(first.dtype)}, requests.size(), stride);
  Values draws(requests.size());
  std::vector<Token> tokens(requests.size());
  std::vector<std::string> errors(requests.size());
  reply.replies.resize(requests.size());
  const ScopedFloatMode mode(float_mode_);
  // Not kept between calls, since jobs fork this subject and threads do not survive that.
  BatchSampler sampler(requests.size() > 4 ? 2 : 1);
  for (std::size_t draw = 0; draw < first.draws.size(); ++draw) {
    for (std::size_t row = 0; row < requests.size(); ++row) draws[row] = requests[row].draws[draw];
    sampler.sample(rows, settings, draws, tokens, errors);
    for (std::size_t row = 0; row < requests.size(); ++row) {
      reply.replies[row].tokens.push_back(tokens[row]);
      if (!errors[row].empty())
        reply.replies[row] = Reply::failure(Reply::Kind::kError, errors[row]);
    }
  }
  return reply;
}

bool ProductionSubject::restart() {
  sampler_ = Sampler();
  return true;
}

}  // namespace nucert::harness
