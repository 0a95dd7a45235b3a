#include "certify/subjects/production_subject.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "certify/subjects/native_chain.h"
#include "certify/subjects/reference_subject.h"
#include "certify/subjects/row_type.h"
#include "harness/model/counting_generator.h"
#include "harness/model/native_row.h"
#include "nucert/batch.h"
#include "reference/exact.h"

namespace nucert::harness {
namespace {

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

Values draws_for(const Case& request, CountingGenerator& generator) {
  Values draws(request.tokens_due());
  for (double& draw : draws) draw = uniform_draw(generator);
  return draws;
}

// The two named presets are called wherever a request is one of them.
std::vector<Token> tokens_by_settings(const Case& request, const Buffers& buffers, Sampler& sampler,
                                      CountingGenerator& generator) {
  const nucert::Settings settings = basic_settings(request.settings).value_or(nucert::Settings());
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
  const Values own_draws = request.seeded() ? draws_for(request, generator) : Values();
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

std::vector<Token> tokens_by_chain(const Case& request, const Buffers& buffers, Sampler& sampler,
                                   CountingGenerator& generator, Values& logprobs) {
  const NativeChain native(request.settings);
  const std::vector<RowView> rows = buffers.views();
  if (request.op == Op::kNucleus) {
    const std::span<const Token> kept = sampler.nucleus_chain(rows.front(), native.chain);
    return {kept.begin(), kept.end()};
  }
  const Values own_draws = request.seeded() ? draws_for(request, generator) : Values();
  const Values& draws = request.seeded() ? own_draws : buffers.draws;
  if (request.generates()) {
    return native.point ? sampler.generate_chain(rows, draws, native.chain, request.eos_token_id,
                                                 request.max_new_tokens, *native.point, logprobs)
                        : sampler.generate_chain(rows, draws, native.chain, request.eos_token_id,
                                                 request.max_new_tokens);
  }
  std::vector<Token> tokens(draws.size());
  if (native.point) {
    logprobs.resize(draws.size());
    sampler.sample_chain(rows.front(), native.chain, draws, tokens, *native.point, logprobs);
  } else {
    sampler.sample_chain(rows.front(), native.chain, draws, tokens);
  }
  return tokens;
}

// The protocol has no op for the two calls below, so rows up to this long check them on the side.
constexpr std::size_t kLongestSideCheck = 4096;

bool filter_agrees(const Case& request, const Buffers& buffers, Sampler& sampler,
                   const std::vector<Token>& kept) {
  const RowView row = buffers.views().front();
  const std::size_t width = row.element_bytes();
  std::vector<std::byte> filtered = buffers.rows.front();
  std::vector<std::byte> expected(filtered.size());
  write_native(Values(row.size(), reference::mask_value(request.settings.input)), request.dtype,
               expected.data());
  for (const Token token : kept)
    std::copy_n(&filtered[token * width], width, &expected[token * width]);
  const std::optional<nucert::Settings> basic = basic_settings(request.settings);
  const std::size_t count =
      basic ? sampler.filter(row, *basic, filtered.data())
            : sampler.filter_chain(row, NativeChain(request.settings).chain, filtered.data());
  return count == kept.size() && filtered == expected;
}

// The bound is the one that DetailedSample promises.
bool detail_agrees(const Case& request, const DetailedSample& detail, Token token) {
  if (detail.token != token ||
      !std::binary_search(detail.nucleus.begin(), detail.nucleus.end(), token))
    return false;
  const double right =
      reference::ExactStep(request.rows.front(), request.settings).log_probability(token);
  return std::abs(detail.log_probability - right) <= 1e-12 + 1e-15 * std::abs(right);
}

// A sampler may give up only where the contract lets it.
Reply gave_up(const Case& request, const std::string& why) {
  return meets_precision_limit(request)
             ? Reply::failure(Reply::Kind::kUnsupported, why)
             : Reply::failure(Reply::Kind::kError,
                              "a PrecisionLimit that the contract does not allow: " + why);
}

}  // namespace

Reply ProductionSubject::answer(const Case& request) {
  if (!request.is_for_sampler())
    return Reply::failure(Reply::Kind::kUnsupported,
                          "a sampler has no scheduler; nucert serve --reference answers scenarios");
  if (request.op == Op::kBatch) return answer_batch(request.requests);
  // The sampler sees only these copies. top_p_sampling reads the rows of `asked` itself.
  const Buffers buffers(request);
  const Case asked = request;  // NOLINT(performance-unnecessary-copy-initialization)
  CountingGenerator generator(request.seeded() ? request.seed : 0);
  Reply reply;
  try {
    const std::optional<nucert::Settings> basic = basic_settings(request.settings);
    std::vector<Token> tokens;
    std::optional<DetailedSample> detail;
    bool agrees = true;
    {
      const ScopedFloatMode mode(float_mode_);
      tokens = basic ? tokens_by_settings(asked, buffers, sampler_, generator)
                     : tokens_by_chain(asked, buffers, sampler_, generator, reply.logprobs);
      const bool side_check = !tokens.empty() && request.longest_row() <= kLongestSideCheck;
      if (side_check && request.op == Op::kNucleus)
        agrees = filter_agrees(asked, buffers, sampler_, tokens);
      if (side_check && request.op == Op::kSample && basic)
        detail = sampler_.sample_in_detail(buffers.views().front(), *basic, buffers.draws.front());
    }
    reply.tokens.assign(tokens.begin(), tokens.end());
    if (request.op == Op::kSampleSeeded) reply.draws_used = generator.uses();
    if (!agrees || (detail && !detail_agrees(request, *detail, tokens.front())))
      reply =
          Reply::failure(Reply::Kind::kError,
                         "filter or sample_in_detail disagrees with this answer or the reference");
  } catch (const InvalidInput& error) {
    reply = Reply::failure(Reply::Kind::kError, error.what());
  } catch (const PrecisionLimit& error) {
    reply = gave_up(request, error.what());
  } catch (const reference::Undecided& error) {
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
      std::any_of(requests.begin(), requests.end(), [&](const Case& row) {
        return row.dtype != first.dtype || row.settings.logprobs;
      })) {
    for (const Case& request : requests) reply.replies.push_back(answer(request));
    return reply;
  }
  const std::size_t length = first.rows.front().size();
  const std::size_t stride = length + 3;
  std::vector<std::byte> memory(requests.size() * stride * byte_width(first.dtype),
                                std::byte{0x7F});
  std::deque<NativeChain> natives;
  std::vector<nucert::Chain> chains;
  std::vector<nucert::Settings> settings;  // Used if every row has only these.
  for (const Case& request : requests) {
    write_native(request.rows.front(), first.dtype,
                 memory.data() + chains.size() * stride * byte_width(first.dtype));
    chains.push_back(natives.emplace_back(request.settings).chain);
    if (const auto basic = basic_settings(request.settings)) settings.push_back(*basic);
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
    if (settings.size() == chains.size()) {
      sampler.sample(rows, settings, draws, tokens, errors);
    } else {
      sampler.sample_chain(rows, chains, draws, tokens, errors);
    }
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
