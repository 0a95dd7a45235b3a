// A logit bias is added to one token's logit. A bias of -infinity masks the token.
#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "src/edited_logits.h"
#include "src/links/link.h"
#include "src/validate.h"

namespace nucert::detail {
namespace {
namespace logit_bias {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void refuse_repeated_ids(std::span<const Bias> biases) {
  // Only a list that is out of order needs the copy.
  if (std::ranges::adjacent_find(biases, std::greater_equal<>(), &Bias::token) == biases.end())
    return;
  std::vector<std::int64_t> ids(biases.size());
  std::ranges::transform(biases, ids.begin(), &Bias::token);
  std::ranges::sort(ids);
  if (const auto repeated = std::ranges::adjacent_find(ids); repeated != ids.end())
    throw InvalidInput("logit_bias names token " + std::to_string(*repeated) + " twice");
}

void validate(const Chain& chain) {
  for (const auto [token, bias] : chain.logit_bias) {
    if (!(bias < kInfinity))
      refuse("logit_bias of token " + std::to_string(token), "finite or -inf", bias);
  }
  refuse_repeated_ids(chain.logit_bias);
}

bool is_on(const Chain& chain) { return !chain.logit_bias.empty(); }

void edit(const Chain& chain, EditedLogits& logits) {
  for (const Bias& entry : chain.logit_bias) {
    if (entry.bias == -kInfinity) {
      logits.mask(entry.token);
    } else {
      logits.edit(entry.token, kLogitBias.name, [&](double logit) { return logit + entry.bias; });
    }
  }
}

}  // namespace logit_bias
}  // namespace

const LinkDefinition kLogitBias = {"logit_bias", logit_bias::validate, logit_bias::is_on,
                                   logit_bias::edit};

}  // namespace nucert::detail
