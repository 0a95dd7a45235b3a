// Diagnosis and reproducers.
#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "certify/explain/certify.h"
#include "harness/catalogue/catalogue.h"
#include "harness/model/adapter_batch.h"
#include "harness/shrink/believable.h"

namespace nucert::harness {
namespace {

using catalogue::Change;
using catalogue::Parts;
using catalogue::PlainSampler;
using catalogue::Work;

Description offering(Op op) {
  return {.ops = {op}, .dtypes = {Dtype::kF32}, .features = kBasicFeatures, .most_vocab = 1000};
}

Change fault(const std::string& name) { return catalogue::entry_named(name + "/all/f64").change; }

Change both(const Change& first, const Change& second) {
  return [=](Parts& parts) {
    first(parts);
    second(parts);
  };
}

Change hidden_top_k(std::int64_t top_k) {
  return [=](Parts& parts) {
    catalogue::after(parts.validate, [=](Work& work) {
      if (work.settings.top_k == 0) work.settings.top_k = top_k;
    });
  };
}

// Counts what is asked of a sampler.
class Watched : public PlainSampler {
 public:
  using PlainSampler::PlainSampler;

  Reply answer(const Case& request) override {
    // A counterexample is repeated for a fifth of a second, which a slow subject would not fit in.
    if (request != std::exchange(last_, request)) tokens += request.tokens_due();
    return PlainSampler::answer(request);
  }
  bool restart() override {
    ++restarts;
    return PlainSampler::restart();
  }

  std::size_t tokens = 0;
  int restarts = 0;

 private:
  Case last_;
};

Report report_on(Op op, const Change& change, const TrialOptions& options = {},
                 Effort effort = Effort::kSmoke) {
  PlainSampler sampler(offering(op), change);
  return certify(sampler, {sampler.description()}, effort, 1, options);
}

std::vector<std::string_view> ids(const Report& report) {
  std::vector<std::string_view> names;
  names.reserve(report.mistakes.size());
  for (const MistakeFinding& mistake : report.mistakes) names.push_back(mistake.cause.id);
  return names;
}

using Ids = std::vector<std::string_view>;

class ThroughEachOp : public testing::TestWithParam<Op> {};
INSTANTIATE_TEST_SUITE_P(Diagnosis, ThroughEachOp,
                         testing::Values(Op::kNucleus, Op::kSample, Op::kSampleSeeded),
                         [](const auto& op) { return std::string(name_of(op.param)); });

TEST_P(ThroughEachOp, ShowsADroppedTokenOnAnEverydayCase) {
  const Report report = report_on(GetParam(), fault("drops-crossing-token"));
  ASSERT_EQ(ids(report), Ids{"crossing-token-dropped"});
  const Trial& example = report.mistakes[0].example.counterexample;
  EXPECT_EQ(extremity(example) + edge_count(example), 0);
  EXPECT_LE(value_count(example), 4);
}

TEST_P(ThroughEachOp, FitsAHiddenTopK) {
  const Report report = report_on(GetParam(), hidden_top_k(40));
  ASSERT_EQ(ids(report), Ids{"hidden-top-k"});
  EXPECT_EQ(report.mistakes[0].cause.value, Cause::Value(40.0));
}

TEST_P(ThroughEachOp, ReportsTwoMistakesApart) {
  const Report report =
      report_on(GetParam(), both(fault("keeps-one-too-many"), fault("temperature-twice")));
  ASSERT_TRUE(std::ranges::is_permutation(ids(report), Ids{"extra-token", "wrong-temperature"}));
  for (const MistakeFinding& mistake : report.mistakes) {
    const bool tempered = mistake.example.counterexample[0].settings.temperature != 1;
    EXPECT_EQ(tempered, mistake.cause.id == "wrong-temperature");
  }
}

// Each agrees with a known mistake on some cases.
TEST_P(ThroughEachOp, NamesNothingThatOnlyResemblesAMistake) {
  const std::vector<std::function<std::size_t(const Work&)>> sizes = {
      [](const Work& work) { return work.reaching(work.settings.top_p * work.settings.top_p); },
      [](const Work& work) { return work.reaching(work.settings.top_p) + 2; },
      [](const Work& work) { return work.reaching(work.settings.top_p) + work.row.size() % 2; },
      [](const Work& work) { return (work.reaching(work.settings.top_p) + 1) / 2; }};
  for (const auto& size : sizes) {
    const Report report =
        report_on(GetParam(),
                  [&](Parts& parts) {
                    parts.cut = [&](Work& work) {
                      work.ranking.resize(std::min(size(work), work.ranking.size()));
                    };
                  },
                  {.fail_fast = true});
    ASSERT_FALSE(report.mistakes.empty());
    for (const MistakeFinding& mistake : report.mistakes)
      EXPECT_EQ(mistake.cause.id, "unknown") << mistake.cause.text;
  }
}

TEST(Diagnosis, DescribesWhatItCannotName) {
  const Report report = report_on(Op::kNucleus, [](Parts& parts) {
    parts.cut = [](Work& work) {
      work.ranking.resize(work.reaching(work.settings.top_p * work.settings.top_p));
    };
  });
  ASSERT_FALSE(report.mistakes.empty());
  EXPECT_TRUE(report.mistakes[0].cause.text.starts_with("It kept too few tokens"));
}

TEST(Diagnosis, ShowsABatchThatTheAdapterMade) {
  const Report report =
      report_on(Op::kSampleSeeded,
                [](Parts& parts) {
                  parts.request = [request = parts.request](PlainSampler& sampler, Case& asked) {
                    if (asked.count > 4)
                      throw std::runtime_error(std::string(kAdapterBatch) + "2 rows");
                    return request(sampler, asked);
                  };
                },
                {.fail_fast = true});
  ASSERT_EQ(ids(report), Ids{"batch-fails"});
  EXPECT_TRUE(report.mistakes[0].example.failure.got.ends_with("a batch of 2 rows"));
}

TEST(Diagnosis, PutsFirstWhatMovesMostOfARealRow) {
  // The crossing token is light on these rows, and the tokens beyond the twentieth are not.
  Values row(500);
  for (std::size_t id = 0; id < row.size(); ++id) row[id] = -std::log(static_cast<double>(id + 1));
  PlainSampler sampler(offering(Op::kNucleus),
                       both(fault("drops-crossing-token"), hidden_top_k(20)));
  const Report report = certify(sampler, {sampler.description()}, Effort::kSmoke, 1, {},
                                {.user_rows = {4, [&](std::size_t) { return row; }}});
  ASSERT_EQ(ids(report), (Ids{"hidden-top-k", "crossing-token-dropped"}));
  EXPECT_EQ(report.mistakes[0].impact.showing, 4);
  // At a top_p of 1, it is the share of the harmonic sum that lies past its twentieth term.
  EXPECT_NEAR(report.mistakes[0].impact.most_moved, 1 - 3.59774 / 6.79282, 1e-4);
  EXPECT_LT(report.mistakes[1].impact.most_moved, 0.01);
}

TEST(Costs, ASlowSubjectIsAskedLittleAndNotRestarted) {
  Watched sampler(offering(Op::kSampleSeeded), fault("drops-crossing-token"));
  const Plan plan({sampler.description()}, Effort::kSmoke, 1, {});
  const Tally tally = run_trials(plan, sampler, {}, {.fail_fast = true});
  const std::size_t tokens_of_run = std::exchange(sampler.tokens, 0);
  Report report{.setup = {.terms = plan.terms()}};
  conclude(report, tally, plan, sampler, {}, {.start_seconds = 30});
  EXPECT_EQ(ids(report), Ids{"crossing-token-dropped"});
  EXPECT_EQ(sampler.restarts, 0);
  // The failing cases are sent once more, and the experiments add to that.
  EXPECT_LT(sampler.tokens, tokens_of_run + 20'000);
}

TEST(Costs, AFaintBiasIsNotTriedOnOtherRows) {
  std::set<std::pair<std::size_t, std::size_t>> asked;  // Tokens, and the length of the row.
  PlainSampler sampler(offering(Op::kSampleSeeded), [&](Parts& parts) {
    parts.pick_at_random = [](PlainSampler& own, Work& work, catalogue::Generator& generator) {
      return own.parts().pick(work, std::pow(catalogue::uniform(generator, work.arithmetic), 1.2));
    };
    parts.finish = [&](const Case& one, Reply&) {
      asked.emplace(one.tokens_due(), one.longest_row());
    };
  });
  const Plan plan({sampler.description()}, Effort::kQuick, 1, {});
  const Tally tally = run_trials(plan, sampler, {}, {.fail_fast = true});
  asked.clear();
  Report report{.setup = {.terms = plan.terms()}};
  conclude(report, tally, plan, sampler);
  ASSERT_EQ(ids(report), Ids{"unknown"});
  const std::size_t tokens = report.mistakes[0].example.counterexample[0].tokens_due();
  ASSERT_GT(tokens, 1000U);
  // Shrinking tries a few lengths, and the search for conditions would try dozens.
  EXPECT_LT(std::ranges::count_if(asked, [&](auto one) { return one.first == tokens; }), 8);
}

// The sampler's own random numbers go on from one start to the next, as a global generator's do.
void expect_reliable_reproducers(Op op, const std::function<void(Parts&, std::mt19937_64&)>& change,
                                 const std::vector<std::string>& waivers) {
  std::mt19937_64 generator(7);
  PlainSampler sampler(offering(op), [&](Parts& parts) { change(parts, generator); });
  const Terms terms{sampler.description()};
  const Report report =
      certify(sampler, terms, Effort::kQuick, 1, {.waivers = waivers, .fail_fast = true});
  ASSERT_EQ(decide(report).verdict, Verdict::kRejected);
  const Waivers judge(waivers, terms, all_properties());
  for (const Finding& finding : report.findings) {
    if (finding.excused) continue;
    int failures = 0;
    for (int run = 0; run < 100; ++run) {
      const Trial& trial = finding.counterexample;
      failures += judge.assess(trial, ask(sampler, trial)).failures.empty() ? 0 : 1;
    }
    EXPECT_GE(failures, 99) << name_of(finding.property);
  }
}

TEST(Reproducers, OfAFlakyFindingFailAgain) {
  for (const unsigned odds : {2U, 10U}) {
    expect_reliable_reproducers(Op::kNucleus,
                                [odds](Parts& parts, std::mt19937_64& generator) {
                                  catalogue::after(parts.cut, [&generator, odds](Work& work) {
                                    if (generator() % odds == 0) work.ranking.clear();
                                  });
                                },
                                {});
  }
}

TEST(Reproducers, OfAStatisticalFindingFailAgain) {
  expect_reliable_reproducers(
      Op::kSampleSeeded,
      [](Parts& parts, std::mt19937_64& generator) {
        parts.pick_at_random = [&generator](PlainSampler& sampler, Work& work,
                                            catalogue::Generator&) {
          return sampler.parts().pick(
              work, std::pow(catalogue::uniform(generator, work.arithmetic), 1.5));
        };
      },
      {"seeding"});
}

}  // namespace
}  // namespace nucert::harness
