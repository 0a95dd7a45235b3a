#include "certify/gtest/properties.h"

#include <algorithm>

#include <gtest/gtest.h>

#include "certify/formats/protocol.h"
#include "certify/run/certify.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

struct SharedRun {
  PropertySuite suite;
  std::optional<Report> report;
};

class PropertyTest : public testing::Test {
 public:
  PropertyTest(std::shared_ptr<SharedRun> run, Property property)
      : run_(std::move(run)), property_(property) {}

  void TestBody() override {
    std::optional<Report>& report = run_->report;
    if (!report) {
      const PropertySuite& suite = run_->suite;
      const std::unique_ptr<Subject> subject = suite.make_subject();
      report = certify(*subject, {subject->description(), suite.level}, suite.effort, suite.seed,
                       {.waived = suite.waived});
    }
    const Decision decision = decide(*report);
    const PropertyResult& result = decision.properties.at(static_cast<std::size_t>(property_));
    if (result.status == Status::kWaived) GTEST_SKIP() << "It fails, but is waived.";
    if (result.finding != nullptr) {
      std::string cases;
      for (const Case& request : result.finding->counterexample)
        cases += "case    " + write_request(request).substr(0, 2000) + "\n";
      FAIL() << cases << "allowed " << result.finding->failure.allowed << "\ngot     "
             << result.finding->failure.got << "\n"
             << diagnosis_of(*result.finding, *report)
             << (decision.would_certify.empty()
                     ? ""
                     : "\nThese departures would explain every failure: " +
                           names_text(decision.would_certify));
    }
    // A fault spoils other properties' cases too, and its own test already fails.
    ASSERT_FALSE(result.starved && decision.verdict == Verdict::kInconclusive)
        << result.note
        << (report->setup.waived.empty() ? ""
                                         : ". If waived failures spoil its cases, waive it too.");
    // A gap in coverage belongs to no one property, so the most general one reports it.
    if (property_ == Property::kReferenceAgreement && decision.verdict == Verdict::kInconclusive)
      FAIL() << "Inconclusive: " << decision.doubts.front();
    if (result.status == Status::kNotChecked) GTEST_SKIP() << result.note;
  }

 private:
  std::shared_ptr<SharedRun> run_;
  Property property_;
};

}  // namespace

bool register_properties(const PropertySuite& suite) {
  const auto run = std::make_shared<SharedRun>(SharedRun{suite});
  for (const Property property : Properties::all().members()) {
    std::string name(name_of(property));
    std::replace(name.begin(), name.end(), '-', '_');
    testing::RegisterTest(
        suite.name.c_str(), name.c_str(), nullptr, nullptr, suite.file, suite.line,
        [run, property]() -> testing::Test* { return new PropertyTest(run, property); });
  }
  return true;
}

}  // namespace nucert::harness
