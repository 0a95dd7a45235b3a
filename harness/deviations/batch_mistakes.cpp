// Mistakes that need more than one row in a request.
#include <algorithm>

#include "harness/deviations/table.h"
#include "harness/links/links.h"
#include "harness/model/adapter_batch.h"

namespace nucert::harness::diagnose {
namespace {

constexpr std::size_t kRepeats = 3;

// Everyday rows of one length. `links_for` says which links are on in each, with values that
// differ. Unless top-p is among them, it is the same in every row.
template <class LinksFor>
std::optional<Case> batch_probe(Prober& prober, std::size_t number, std::size_t rows,
                                const LinksFor& links_for) {
  Case batch{.op = Op::kBatch};
  for (std::size_t row = 0; row < prober.terms().subject.batch_size_near(rows); ++row) {
    const EnumSet<Link> links = links_for(row);
    // Every tenth everyday probe has the same length.
    Probe probe = everyday_probe(10 * (5 * number + row) + 3, links);
    if (!links.has(Link::kTopP)) probe.settings.top_p = 0.9;
    probe.tokens = prober.form().is_random() ? 64 : 8;
    std::optional<Case> member = prober.request_for(prober.question(probe));
    if (!member) return std::nullopt;
    if (member->seeded()) member->seed = static_cast<std::int64_t>(1000 * number + 100 * row);
    batch.requests.push_back(std::move(*member));
  }
  return batch;
}

using Pick = const Case& (*)(std::span<const Case>, Link);

const Case& with_extreme(std::span<const Case> rows, Link link, double sign) {
  return *std::ranges::max_element(rows, {}, [&](const Case& row) {
    return std::pair(reference::is_on(link, row.settings),
                     sign * reference::rule_of(link).value(row.settings));
  });
}

Deviation sharing(Link link, const std::string& which, Pick pick, bool only_where_on) {
  const std::string name(name_of(link));
  const std::string whose = "the " + which + (only_where_on ? " " : " row's ");
  return rewriting(
      {"batch-shares-setting", "every row of a batch took " + whose + name, name, which},
      [=](Case& batch, Reply&) {
        if (batch.op != Op::kBatch) return false;
        const Settings shared = pick(batch.requests, link).settings;
        for (Case& row : batch.requests) {
          if (only_where_on && !reference::is_on(link, row.settings)) continue;
          if (link == Link::kLogitBias) row.settings.logit_bias = shared.logit_bias;
          reference::rule_of(link).set(row.settings, reference::rule_of(link).value(shared));
        }
        return true;
      },
      [link](Prober& prober, std::size_t number) {
        return batch_probe(prober, number, 2 + number % 3, [&](std::size_t row) {
          // A setting differs most from its absence.
          return number % 4 < 2 || (row + number) % 2 == 0 ? EnumSet{link} : EnumSet<Link>();
        });
      });
}

// Whether the subject was asked, and answered rightly.
std::optional<bool> is_right(Bench& bench, const std::optional<Case>& request) {
  if (!request) return std::nullopt;
  return bench.passes(*request, bench.subject.answer(*request));
}

Deviation mixing(Link link) {
  const std::string name(name_of(link));
  return beyond_steps(
      Deviation::Stage::kRequest,
      {"mixed-batch",
       "either every row of a batch set " + name + " or none did: it goes wrong when only some do",
       name},
      [link](const Seen& seen, const Passes&) {
        const auto on = [&](const Case& row) { return reference::is_on(link, row.settings); };
        return std::ranges::any_of(seen.request().requests, on) &&
               !std::ranges::all_of(seen.request().requests, on);
      },
      [link](Bench& bench) {
        for (std::size_t number = 0; number < 2 * kRepeats && bench.examples.size() < kRepeats;
             ++number) {
          const auto with_link_in = [&](std::size_t first, std::size_t every) {
            std::optional<Case> batch =
                batch_probe(bench.prober, number, 2, [&](std::size_t) { return EnumSet{link}; });
            for (std::size_t row = 0; batch && row < batch->requests.size(); ++row) {
              if (row < first || (row - first) % every != 0)
                reference::turn_off(link, batch->requests[row].settings);
            }
            return batch;
          };
          const std::optional<Case> mixed = with_link_in(number % 2, 2);
          if (is_right(bench, mixed) != false) continue;
          if (is_right(bench, with_link_in(0, 1)) != true ||
              is_right(bench, with_link_in(SIZE_MAX, 1)) != true)
            return false;
          bench.examples.push_back({*mixed});
        }
        return bench.examples.size() >= kRepeats - 1;
      });
}

Cause one_row_only() {
  return {"batch-fails", "it could take only one row at a time: a batch of more gets no answer"};
}

// One token needs no copies of the row, and many do.
Deviation failing_in_the_adapter() {
  return beyond_steps(
      Deviation::Stage::kRequest, one_row_only(),
      [](const Seen& seen, const Passes&) {
        return seen.failure.symptom == Reply::Kind::kError && was_batched_by_adapter(seen.reply());
      },
      [](Bench& bench) {
        for (std::size_t number = 0; number < kRepeats; ++number) {
          Probe probe = everyday_probe(number, {});
          const std::optional<Probed> many = bench.prober.ask(probe);
          probe.tokens = 1;
          if (!many || many->answer.reply.kind != Reply::Kind::kError ||
              !was_batched_by_adapter(many->answer.reply) ||
              is_right(bench, bench.prober.request_for(bench.prober.question(probe))) != true)
            return false;
          bench.examples.push_back({many->sent});
        }
        return true;
      });
}

Deviation failing() {
  return beyond_steps(
      Deviation::Stage::kRequest, one_row_only(),
      [](const Seen& seen, const Passes&) {
        return seen.request().requests.size() > 1 && seen.failure.symptom != Reply::Kind::kAnswer;
      },
      [](Bench& bench) {
        for (std::size_t number = 0; number < kRepeats; ++number) {
          const std::optional<Case> batch = batch_probe(
              bench.prober, number, 2 + number, [](std::size_t) { return EnumSet<Link>(); });
          if (!batch) return false;
          const Reply reply = bench.subject.answer(*batch);
          const auto answered = [](const Reply& one) { return one.kind == Reply::Kind::kAnswer; };
          if ((answered(reply) && std::ranges::any_of(reply.replies, answered)) ||
              bench.passes(*batch, reply) || is_right(bench, batch->requests.front()) != true)
            return false;
          bench.examples.push_back({*batch});
        }
        return true;
      });
}

}  // namespace

Deviations batch_mistakes(const Terms& terms) {
  Deviations mistakes = {failing(), failing_in_the_adapter()};
  const std::vector<Link> links = links_offered(terms.subject).members();
  for (const Link link : links) {
    mistakes.push_back(sharing(
        link, "first", [](std::span<const Case> rows, Link) -> const Case& { return rows.front(); },
        false));
    mistakes.push_back(sharing(
        link, "last", [](std::span<const Case> rows, Link) -> const Case& { return rows.back(); },
        false));
    mistakes.push_back(sharing(
        link, "largest",
        [](std::span<const Case> rows, Link of) -> const Case& {
          return with_extreme(rows, of, 1);
        },
        true));
    mistakes.push_back(sharing(
        link, "smallest",
        [](std::span<const Case> rows, Link of) -> const Case& {
          return with_extreme(rows, of, -1);
        },
        true));
  }
  for (const Link link : links) mistakes.push_back(mixing(link));
  return mistakes;
}

}  // namespace nucert::harness::diagnose
