#include "src/c_arguments.h"

#include <algorithm>
#include <cstring>
#include <string>

namespace nucert::c {
namespace {

// The C constants are in the order of the enumerators.
template <class Enum>
Enum to_enum(std::int32_t value, Enum last, const char* name) {
  if (value < 0 || value > static_cast<std::int32_t>(last)) {
    throw InvalidInput(std::string(name) + " must be one of the constants in nucert.h, but is " +
                       std::to_string(value));
  }
  return static_cast<Enum>(value);
}

template <class T>
std::span<const T> to_span(const T* items, std::size_t count, const char* name) {
  require(items, name, count > 0);
  return {items, count};
}

// A member that is added later must be read only if `size` covers it.
void check_size(std::size_t size) {
  // Far above any real size, so that an uninitialised one is likely to be caught.
  constexpr std::size_t kLargest = 4096;
  if (size < sizeof(nucert_chain) || size > kLargest || size % alignof(nucert_chain) != 0) {
    throw InvalidInput("the chain's size is " + std::to_string(size) +
                       "; start from nucert_chain_init(&chain, sizeof chain)");
  }
}

const nucert_chain& chain_at(const nucert_chain* chains, std::size_t index) {
  require(chains, "chain");
  const std::size_t size = chains->size;
  check_size(size);
  const char* const bytes = reinterpret_cast<const char*>(chains) + index * size;
  const auto& chain = *reinterpret_cast<const nucert_chain*>(bytes);
  if (chain.size != size)
    throw InvalidInput("the chain's size is not the first's; start each from nucert_chain_init");
  if (std::any_of(bytes + sizeof(nucert_chain), bytes + size, [](char byte) { return byte != 0; }))
    throw InvalidInput("the chain sets a member from a later version of nucert than this library");
  return chain;
}

}  // namespace

void require(const void* pointer, const char* name, bool needed) {
  if (needed && pointer == nullptr) throw InvalidInput(std::string(name) + " is NULL");
}

RowView to_view(nucert_row row) {
  require(row.data, "the row's data", row.length > 0);
  return {row.data, row.length, to_enum(row.dtype, RowView::Type::kFloat16, "dtype")};
}

Settings to_settings(nucert_options options) {
  return {options.top_p, options.temperature, options.top_k,
          to_enum(options.input, Input::kProbabilities, "input"),
          to_enum(options.scan, Scan::kRank, "scan")};
}

void write_default_chain(nucert_chain* chain, std::size_t size) {
  require(chain, "chain");
  check_size(size);
  std::memset(chain, 0, size);
  *chain = {.size = size,
            .top_p = 1,
            .temperature = 1,
            .repetition_penalty = 1,
            .repetition_reads = NUCERT_READS_ALL,
            .presence_reads = NUCERT_READS_OUTPUT,
            .frequency_reads = NUCERT_READS_OUTPUT,
            .logprobs = NUCERT_POINT_FINAL};
}

ChainArgument::ChainArgument(const nucert_chain* chains, std::size_t index) {
  const nucert_chain& given = chain_at(chains, index);
  static_assert(sizeof(Bias) == sizeof(nucert_token_bias) &&
                offsetof(Bias, bias) == offsetof(nucert_token_bias, bias));
  chain_ = {
      .top_p = given.top_p,
      .temperature = given.temperature,
      .top_k = given.top_k,
      .min_p = given.min_p,
      .logit_bias = to_span(reinterpret_cast<const Bias*>(given.logit_bias), given.logit_bias_count,
                            "logit_bias"),
      .repetition_penalty = given.repetition_penalty,
      .presence_penalty = given.presence_penalty,
      .frequency_penalty = given.frequency_penalty,
      .history = {to_enum(given.repetition_reads, Reads::kOutput, "repetition_reads"),
                  to_enum(given.presence_reads, Reads::kOutput, "presence_reads"),
                  to_enum(given.frequency_reads, Reads::kOutput, "frequency_reads"), given.window},
      .prompt_tokens = to_span(given.prompt_tokens, given.prompt_token_count, "prompt_tokens"),
      .output_tokens = to_span(given.output_tokens, given.output_token_count, "output_tokens"),
      .input = to_enum(given.input, Input::kProbabilities, "input"),
      .scan = to_enum(given.scan, Scan::kRank, "scan")};

  if (given.link_count > links_.size()) {
    throw InvalidInput("link_count must be at most " + std::to_string(links_.size()) + ", but is " +
                       std::to_string(given.link_count));
  }
  std::ranges::transform(to_span(given.links, given.link_count, "links"), links_.begin(),
                         [](auto link) { return to_enum(link, kDefaultLinks.back(), "a link"); });
  if (given.links != nullptr) chain_.links = std::span(links_).first(given.link_count);

  if (given.logprobs == NUCERT_POINT_RAW) {
    point_ = LogProbabilityPoint::raw();
  } else if (given.logprobs != NUCERT_POINT_FINAL) {
    point_ = LogProbabilityPoint::after(to_enum(given.logprobs, kDefaultLinks.back(), "logprobs"));
  }
}

}  // namespace nucert::c
