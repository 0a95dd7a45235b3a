// x + bias. A bias of -infinity masks the token, and an ID outside the row is ignored.
#include <set>

#include "reference/links/link.h"

namespace nucert::reference {

const LinkRule kLogitBiasRule = {
    .name = "logit_bias",
    .off = 0,
    .value =
        [](const Settings& settings) { return static_cast<double>(settings.logit_bias.size()); },
    .set =
        [](Settings& settings, double length) {
          settings.logit_bias.resize(
              std::min(static_cast<std::size_t>(length), settings.logit_bias.size()));
        },
    .refusal = [](const Settings& settings) -> const char* {
      std::set<Id> seen;
      for (const Bias& entry : settings.logit_bias) {
        if (!(entry.bias < INFINITY)) return "holds NaN or +infinity";
        if (!seen.insert(entry.token).second) return "names a token twice";
      }
      return nullptr;
    },
    .edits =
        [](const Settings& settings, std::size_t row_length) {
          std::vector<TokenEdit> edits;
          for (const Bias& entry : settings.logit_bias) {
            if (entry.token >= 0 && entry.token < static_cast<Id>(row_length))
              edits.push_back(
                  {entry.token, TokenEdit::Kind::kAdd, entry.bias, std::isinf(entry.bias)});
          }
          return edits;
        }};

}  // namespace nucert::reference
