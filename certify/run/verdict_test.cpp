// The verdict: what rejects, what a waiver excuses, and what is too little for a certificate.
#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include <gtest/gtest.h>

#include "certify/explain/certify.h"
#include "certify/reports/scope.h"
#include "certify/run/record.h"
#include "harness/catalogue/catalogue.h"
#include "harness/deviations/table.h"

namespace nucert::harness {
namespace verdict_test {

using catalogue::Change;
using catalogue::Parts;
using catalogue::PlainSampler;
using catalogue::Work;
using Texts = std::vector<std::string>;
using enum Verdict;

// Long rows would take nine tenths of these tests' time.
Description offering(EnumSet<Op> ops) {
  return {.ops = ops, .dtypes = {Dtype::kF32}, .features = kBasicFeatures, .most_vocab = 300};
}

Change fault(const std::string& name) { return catalogue::entry_named(name + "/all/f64").change; }
void honest(Parts& /*parts*/) {}

void cap_of_64(Parts& parts) {
  catalogue::after(parts.cut, [](Work& work) {
    work.ranking.resize(std::min<std::size_t>(work.ranking.size(), 64));
  });
}

void top_k_ignored(Parts& parts) {
  catalogue::after(parts.validate, [](Work& work) { work.settings.top_k = 0; });
}

void uniform_draw(Parts& parts) {
  parts.pick_at_random = [](PlainSampler&, Work& work, catalogue::Generator& generator) {
    return work.scan[generator() % work.scan.size()];
  };
}

void one_seed(Parts& parts) {
  parts.seed = [](catalogue::Generator& generator, std::int64_t) { generator.seed(5); };
}

void two_draws_per_token(Parts& parts) {
  parts.finish = [](const Case&, Reply& reply) { reply.draws_used = 2 * std::ssize(reply.tokens); };
}

// One call in three drops its last token, at random.
void flaky(Parts& parts) {
  static std::mt19937_64 generator(3);
  catalogue::after(parts.cut, [](Work& work) {
    if (generator() % 3 == 0 && work.ranking.size() > 1) work.ranking.pop_back();
  });
}

// The run alone, with nothing explained.
Report recorded(Subject& subject, const Terms& terms, const Texts& waivers = {},
                Effort effort = Effort::kQuick) {
  Report report{.setup = {.terms = terms, .effort = effort, .seed = 1}};
  for (const std::string& waiver : waivers)
    report.setup.waivers.push_back(checked_waiver("waive", waiver, all_properties()));
  const Plan plan(terms, effort, 1, {});
  const Tally tally = run_trials(plan, subject, {}, {report.setup.waivers, true});
  record(report, tally, plan);
  for (const auto& [suspects, group] : tally.standing)
    report.scope.push_back(group.smallest.failure.allowed + "; got " + group.smallest.failure.got);
  return report;
}

Report recorded(const Description& subject, const std::vector<Change>& changes,
                const Texts& waivers = {}, Effort effort = Effort::kQuick) {
  PlainSampler sampler(subject, [&](Parts& parts) {
    for (const Change& change : changes) change(parts);
  });
  return recorded(sampler, {subject}, waivers, effort);
}

testing::AssertionResult is(Verdict verdict, const Report& report, const std::string& doubt = "") {
  const Decision decision = decide(report);
  const std::string doubts = testing::PrintToString(decision.doubts);
  if (decision.verdict == verdict && doubts.find(doubt) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << name_of(decision.verdict) << ", with the doubts " << doubts << " and the failures "
         << testing::PrintToString(report.scope);
}

Status status_of(Property property, const Report& report) {
  return decide(report).properties.at(static_cast<std::size_t>(property)).status;
}

TEST(HeadlineProperties, EachFailsAloneOnItsOwnFault) {
  const std::vector<std::pair<std::string, Property>> faults = {
      {"drops-crossing-token", Property::kNucleusMinimality},
      {"ties-to-larger-id", Property::kTieBreakOrder},
      {"no-stop-at-eos", Property::kEosStop},
      {"overwrites-logits", Property::kNoInputMutation},
      {"fallback-last-id", Property::kRoundingFallback}};
  for (const auto& [name, property] : faults) {
    const std::unique_ptr<Subject> sampler =
        catalogue::make_sampler(catalogue::entry_named(name + "/all/f64"));
    Terms terms{sampler->description()};
    terms.subject.most_vocab = 2048;
    const Report report = certify(*sampler, terms, Effort::kQuick, 1);
    ASSERT_EQ(report.findings.size(), 1) << name;
    EXPECT_EQ(report.findings[0].property, property) << name;
    EXPECT_LE(value_count(report.findings[0].counterexample), 4) << name;
  }
}

TEST(Waivers, ExcuseTheirOwnFaultAndNoSecondOne) {
  struct Pair {
    EnumSet<Op> ops;
    std::string waiver;
    Change waived;
    Change second;
  };
  constexpr EnumSet<Op> kSets = {Op::kNucleus};
  constexpr EnumSet<Op> kSeeded = {Op::kSampleSeeded};
  constexpr EnumSet<Op> kDraws = {Op::kSample};
  constexpr EnumSet<Op> kLoop = {Op::kGenerate};
  const std::vector<Pair> pairs = {
      {kSets | kSeeded, "one-draw-per-token", two_draws_per_token, uniform_draw},
      {kSeeded, "one-draw-per-token", two_draws_per_token, one_seed},
      {kSeeded, "no-input-mutation", fault("overwrites-logits"), uniform_draw},
      {kSeeded, "seeding", fault("seed-ignored"), uniform_draw},
      {kSeeded, "frequencies", uniform_draw, one_seed},
      {kSeeded, "uniform-draw", uniform_draw, one_seed},
      {kSeeded, "seed-ignored:constant", one_seed, uniform_draw},
      {kSeeded, "extra-token", fault("keeps-one-too-many"), uniform_draw},
      {kSeeded, "nucleus-minimality", fault("keeps-one-too-many"), one_seed},
      {kSets, "call-independence", fault("stale-scratch"), cap_of_64},
      {kSets, "repeatability", flaky, cap_of_64},
      {kSets, "tie-break-order", fault("ties-to-larger-id"), cap_of_64},
      {kSets, "hidden-top-k=64", cap_of_64, fault("keeps-one-too-many")},
      {kSets, "hidden-top-k=64", cap_of_64, fault("top-p-on-whole-row")},
      {kSets, "narrow-arithmetic=bf16:sums", fault("running-sum-in-bf16"), cap_of_64},
      {kSets, "narrow-arithmetic=bf16:sums", fault("probs-in-bf16"), fault("ties-to-larger-id")},
      {kDraws, "narrow-arithmetic=bf16:sums", fault("probs-in-bf16"), fault("hidden-top-k-of-50")},
      {kSets, "nucleus-minimality", fault("keeps-one-too-many"), top_k_ignored},
      {kSets, "wrong-temperature=1e-5", fault("tiny-temperature-is-greedy"),
       fault("temperature-twice")},
      {kLoop, "eos-ignored", fault("no-stop-at-eos"), fault("drops-crossing-token")},
      {kLoop, "crossing-token-dropped", fault("drops-crossing-token"), fault("no-stop-at-eos")}};
  for (const auto& [ops, waiver, waived, second] : pairs) {
    SCOPED_TRACE(waiver);
    EXPECT_TRUE(is(kRejected, recorded(offering(ops), {waived})));
    const Report alone = recorded(offering(ops), {waived}, {waiver});
    EXPECT_TRUE(is(kCertified, alone));
    EXPECT_EQ(decide(alone).stale_waivers, Texts());
    EXPECT_TRUE(is(kRejected, recorded(offering(ops), {waived, second}, {waiver})));
    EXPECT_TRUE(is(kRejected, recorded(offering(ops), {second}, {waiver})));
  }
}

TEST(Waivers, OfASeedMistakeDoNotExcuseAWrongDraw) {
  const Change never_draws = [](Parts& parts) {
    parts.pick_at_random = [](PlainSampler&, Work& work, catalogue::Generator&) {
      return work.ranking.front();
    };
  };
  const Change stuck = fault("generator-does-not-advance");
  Description subject = offering({Op::kSampleSeeded});
  subject.most_vocab = 16;
  for (const std::string waiver : {"seed-ignored", "generator-not-advanced"})
    EXPECT_TRUE(is(kRejected, recorded(subject, {never_draws}, {waiver}, Effort::kSmoke)))
        << waiver;
  EXPECT_TRUE(is(kCertified, recorded(subject, {stuck}, {"generator-not-advanced"})));
  EXPECT_TRUE(is(kRejected, recorded(subject, {uniform_draw, stuck}, {"generator-not-advanced"})));
}

TEST(Waivers, OfANumberExcuseNoOtherNumberOrMeaning) {
  const Description subject = offering({Op::kNucleus});
  EXPECT_TRUE(is(kRejected, recorded(subject, {cap_of_64}, {"hidden-top-k=65"})));
  const Change always_greedy = [](Parts& parts) {
    catalogue::after(parts.validate, [](Work& work) { work.settings.temperature = 1e-5; });
  };
  EXPECT_TRUE(is(kRejected, recorded(subject, {always_greedy}, {"wrong-temperature=1e-05"})));
}

TEST(Waivers, OfAMistakeDoNotExcuseARareFaultInTheSameProperty) {
  const Change one_length = [](Parts& parts) {
    catalogue::after(parts.cut, [](Work& work) {
      if (work.row.size() == 33) work.ranking.resize(1);
    });
  };
  EXPECT_TRUE(is(kRejected,
                 recorded(offering({Op::kNucleus}), {cap_of_64, one_length}, {"hidden-top-k=64"})));
}

TEST(Waivers, OfBatchInvarianceDoNotExcuseRowsThatShareNoise) {
  for (const char* name : {"batch-shares-first-seed/all/f64", "batch-shares-refills/all/f64"}) {
    catalogue::Entry entry = catalogue::entry_named(name);
    entry.description.most_vocab = 100;
    PlainSampler sampler(entry.description, entry.change);
    const Report report =
        certify(sampler, {entry.description}, Effort::kQuick, 1, {{"batch-invariance"}});
    EXPECT_EQ(status_of(Property::kBatchIndependence, report), Status::kFailed) << name;
  }
}

TEST(Waivers, OfALinkThatIsAlwaysOnCertifyNoOtherFault) {
  Description subject = offering({Op::kNucleus});
  subject.ranges.at(static_cast<std::size_t>(Link::kTopK)) = {40, 40};
  EXPECT_TRUE(is(kCertified, recorded(subject, {honest}, {"top-k"})));
  EXPECT_TRUE(is(kRejected, recorded(subject, {fault("drops-crossing-token")}, {"top-k"})));
}

TEST(Waivers, GoStaleAndCountAsNoPass) {
  const Description subject = offering({Op::kSample});
  const Report waived =
      recorded(subject, {fault("ties-to-larger-id")}, {"eos-ignored", "masks", "tie-break-order"});
  EXPECT_TRUE(is(kCertified, waived));
  EXPECT_EQ(decide(waived).stale_waivers, (Texts{"eos-ignored", "masks"}));
  EXPECT_EQ(status_of(Property::kTieBreakOrder, waived), Status::kWaived);
  const Report other = recorded(subject, {fault("ties-to-larger-id")}, {"nucleus-minimality"});
  EXPECT_TRUE(is(kRejected, other));
  EXPECT_EQ(decide(other).would_certify, Departures{Departure::kAnyTie});

  const Change first_token_only = [](Parts& parts) {
    parts.pick_at_random = [](PlainSampler&, Work& work, catalogue::Generator&) {
      return work.ranking.front();
    };
  };
  Report spoiled = recorded(offering({Op::kSampleSeeded}), {first_token_only}, {"always-greedy"});
  EXPECT_TRUE(is(kCertified, spoiled));
  EXPECT_EQ(status_of(Property::kTokenIndependence, spoiled), Status::kNotChecked);
  spoiled.setup.required = {Property::kTokenIndependence};
  EXPECT_TRUE(is(kInconclusive, spoiled, "required but not checked"));
}

// Under these waivers an argmax is certified, so the few cases that it gets right prove nothing.
TEST(Waivers, OfAnySizeOrFrequencyLeaveTheLinksUnchecked) {
  const Change argmax = [](Parts& parts) {
    catalogue::after(parts.cut, [](Work& work) { work.ranking.resize(1); });
  };
  for (const auto& [op, waiver] :
       {std::pair(Op::kNucleus, "nucleus-minimality"), {Op::kSampleSeeded, "frequencies"}}) {
    Description subject = offering({op});
    subject.most_vocab = 32;
    Report report = recorded(subject, {argmax}, {waiver});
    EXPECT_TRUE(is(kCertified, report)) << waiver;
    for (const Property property :
         {Property::kNucleusMinimality, Property::kTemperature, Property::kTopK})
      EXPECT_NE(status_of(property, report), Status::kPassed) << waiver << name_of(property);
    const std::string scope =
        testing::PrintToString(scope_of(report, decide(report), Detail::kWhole));
    EXPECT_EQ(scope.find("a bias under"), std::string::npos) << scope;
    report.setup.required = {Property::kTemperature};
    EXPECT_TRUE(is(kInconclusive, report, "could hide")) << waiver;
  }
}

TEST(Waivers, AreRefusedWithoutTheirValue) {
  for (const char* text :
       {"hidden-top-k", "wrong-temperature", "hidden-top-k=many", "unknown", "hidden-top-k=2.5",
        "extra-token=1", "no-cut:ever", "hidden-min-p=nan", ""})
    EXPECT_THROW(checked_waiver("--waive", text, all_properties()), std::invalid_argument) << text;
  EXPECT_EQ(checked_waiver("--waive", "wrong-temperature=0.00001", all_properties()),
            "wrong-temperature=1e-05");
}

// Otherwise a waiver that a finding prints would excuse another fault too, or be refused.
TEST(Waivers, NameEachDeviationApart) {
  const Terms terms{whole_contract("any")};
  const Form form{&terms, Op::kSample, Input::kLogits, Dtype::kF64, Scan::kId};
  std::map<std::string, std::string> texts;
  for (const diagnose::Deviations& some :
       {diagnose::step_deviations(form), diagnose::request_deviations(terms, all_properties()),
        diagnose::fitted_deviations(1, form)}) {
    for (const diagnose::Deviation& one : some) {
      const std::string waiver = waiver_of(one.cause);
      EXPECT_EQ(texts.emplace(waiver, one.cause.text).first->second, one.cause.text) << waiver;
      EXPECT_EQ(waiver.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_=:+."),
                std::string::npos)
          << waiver;
    }
  }
}

TEST(Departures, TinyTemperatureGreedyPermitsThatAlone) {
  Description subject = offering({Op::kNucleus, Op::kSampleSeeded});
  subject.departures = {Departure::kTinyTemperatureGreedy};
  const Change greedy = fault("tiny-temperature-is-greedy");
  EXPECT_TRUE(is(kCertified, recorded(subject, {greedy})));
  EXPECT_TRUE(is(kCertified, recorded(subject, {honest})));
  EXPECT_TRUE(is(kRejected, recorded(subject, {greedy, fault("temperature-twice")})));
  subject.departures.add(Departure::kAnyTie);
  EXPECT_TRUE(is(kCertified, recorded(subject, {greedy})));
  EXPECT_TRUE(is(kCertified, recorded(subject, {honest})));
}

TEST(Departures, ThatKeepTiesLeaveGreedyDecodingOneToken) {
  const Change keeps_best_ties = [](Parts& parts) {
    catalogue::after(parts.cut, [](Work& work) {
      if (!work.settings.greedy()) return;
      const double best = work.row[work.ranking.front()];
      work.ranking.clear();
      for (Id id = 0; id < std::ssize(work.row); ++id) {
        if (work.row[id] == best) work.ranking.push_back(id);
      }
    });
  };
  for (const Op op : {Op::kNucleus, Op::kSampleSeeded}) {
    Description subject = offering({op});
    subject.most_vocab = 32;
    subject.departures = {Departure::kAnyTie, Departure::kTopKKeepsTies, Departure::kTopPKeepsTies};
    EXPECT_TRUE(is(kCertified, recorded(subject, {honest})));
    EXPECT_EQ(status_of(Property::kGreedy, recorded(subject, {honest})), Status::kPassed);
    EXPECT_TRUE(is(kRejected, recorded(subject, {keeps_best_ties})));
  }
}

TEST(Departures, StrictThresholdMustBeAFixedChoice) {
  const auto strict_one_call_in = [](std::uint64_t calls) -> Change {
    return [calls](Parts& parts) {
      catalogue::after(parts.validate, [calls](Work& work) {
        static std::mt19937_64 generator(3);
        if (generator() % calls == 0) work.settings.top_p = std::nextafter(work.settings.top_p, 1);
      });
    };
  };
  Description subject = offering({Op::kNucleus});
  subject.departures = {Departure::kStrictThreshold};
  EXPECT_TRUE(is(kCertified, recorded(subject, {strict_one_call_in(1)})));
  EXPECT_TRUE(is(kRejected, recorded(subject, {strict_one_call_in(2)})));
}

// It answers rightly from the moment that it is asked to explain itself.
TEST(Explaining, CannotChangeTheVerdict) {
  bool mended = false;
  const Description subject = offering({Op::kNucleus});
  PlainSampler sampler(subject, [&](Parts& parts) {
    catalogue::after(parts.cut, [&](Work& work) {
      if (!mended) work.ranking.resize(1);
    });
  });
  const Plan plan({subject}, Effort::kSmoke, 1, {});
  Report report{.setup = {plan.terms(), Effort::kSmoke, 1, {"repeatability"}}};
  const Tally tally = run_trials(plan, sampler, {}, {report.setup.waivers});
  mended = true;
  conclude(report, tally, plan, sampler);
  EXPECT_TRUE(is(kRejected, report));
  EXPECT_EQ(status_of(Property::kRepeatability, report), Status::kFailed);
}

TEST(Certificates, AreNeverGivenOnTooFewCases) {
  Report report = recorded(offering({Op::kSample}), {honest});
  EXPECT_TRUE(is(kCertified, report));
  report.ledger.of(Property::kRoundingFallback).passed.cases = 99;
  EXPECT_TRUE(is(kInconclusive, report, "rounding-fallback"));
}

class AtEachEffort : public testing::TestWithParam<Effort> {};
INSTANTIATE_TEST_SUITE_P(Certificates, AtEachEffort,
                         testing::Values(Effort::kSmoke, Effort::kQuick),
                         [](const auto& effort) { return std::string(name_of(effort.param)); });

TEST_P(AtEachEffort, NeedTopPOnEverydayValues) {
  const auto with = [](Range top_p, std::size_t most_vocab) {
    Description subject = offering({Op::kNucleus});
    subject.ranges.at(static_cast<std::size_t>(Link::kTopP)) = top_p;
    subject.most_vocab = most_vocab;
    return subject;
  };
  for (const Description& subject :
       {with({1, 1}, 300), with({}, 1), with({1e-9, 1e-6}, 300), with({0.01, 0.1}, 4)})
    EXPECT_TRUE(is(kInconclusive, recorded(subject, {honest}, {}, GetParam()), "top-p was not"));
  EXPECT_TRUE(is(kCertified, recorded(with({0.9, 0.9}, 300), {honest}, {}, GetParam())));
}

TEST_P(AtEachEffort, NeedSomeLink) {
  Description subject = offering({Op::kSample});
  subject.chain = Chain::none();
  EXPECT_TRUE(is(kInconclusive, recorded(subject, {honest}, {}, GetParam()), "no link"));
  subject.chain->add(Link::kTemperature);
  subject.chain->add(Link::kTopK);
  // A smoke test sends too few cases to call either link checked.
  EXPECT_TRUE(is(GetParam() == Effort::kSmoke ? kInconclusive : kCertified,
                 recorded(subject, {honest}, {}, GetParam())));
}

class Refusing : public PlainSampler {
 public:
  explicit Refusing(std::function<bool(const Case&)> refuses)
      : PlainSampler(offering({Op::kNucleus}), honest), refuses_(std::move(refuses)) {}

  Reply answer(const Case& request) override {
    return refuses_(request) ? Reply::failure(Reply::Kind::kUnsupported, "no")
                             : PlainSampler::answer(request);
  }

 private:
  std::function<bool(const Case&)> refuses_;
};

TEST_P(AtEachEffort, NeedAnswersToEverydayCases) {
  const auto run = [](const std::function<bool(const Case&)>& refuses) {
    Refusing subject(refuses);
    return recorded(subject, {subject.description()}, {}, GetParam());
  };
  for (const double top_p : {0.9, 0.95}) {
    EXPECT_TRUE(is(kInconclusive, run([&](const Case& one) {
                     return std::abs(one.settings.top_p - top_p) < 1e-6;
                   }),
                   "everyday cases"));
  }
  std::size_t all = 0;
  run([&](const Case&) { return ++all == 0; });
  std::size_t calls = 0;
  EXPECT_TRUE(is(kInconclusive, run([&](const Case&) { return ++calls > all - all / 10; })));
  // An adapter may still decline a case that is odd.
  EXPECT_TRUE(is(kCertified, run([](const Case& one) {
                   return one.settings.top_k > std::ssize(one.rows.front());
                 })));
}

TEST(Scope, GivesWhatWasAnsweredIfSomeCasesWereUnsupported) {
  const auto scope = [](const std::function<bool(const Case&)>& refuses) {
    Refusing subject(refuses);
    const Report report = recorded(subject, {subject.description()});
    EXPECT_TRUE(is(kCertified, report));
    return testing::PrintToString(scope_of(report, decide(report), Detail::kWhole));
  };
  EXPECT_NE(scope([](const Case&) { return false; }).find("any magnitude"), std::string::npos);
  const std::string narrow = scope([](const Case& one) {
    return one.settings.temperature > 2 || std::ranges::any_of(one.rows.front(), [](double logit) {
             return std::isfinite(logit) && std::abs(logit) > 1e4;
           });
  });
  EXPECT_NE(narrow.find("logits up to"), std::string::npos) << narrow;
  EXPECT_NE(narrow.find(" to 2)"), std::string::npos) << narrow;
}

}  // namespace verdict_test
}  // namespace nucert::harness
