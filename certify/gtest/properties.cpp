#include "certify/gtest/properties.h"

#include <algorithm>
#include <chrono>
#include <iostream>

#include <gtest/gtest.h>

#include "certify/explain/certify.h"
#include "certify/formats/protocol.h"
#include "certify/reports/scope.h"
#include "harness/model/story.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

class SharedRun {
 public:
  explicit SharedRun(PropertySuite suite) : suite_(std::move(suite)) {}

  const Report& report() {
    if (!report_) {
      const std::unique_ptr<Subject> subject = suite_.make_subject();
      const auto proceed = [this](const Trial&) {
        show_progress();
        return true;
      };
      report_ = certify(*subject, {subject->description(), suite_.level}, suite_.effort,
                        suite_.seed, {.waivers = suite_.waivers, .proceed = proceed});
    }
    return *report_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void show_progress() {
    if (sent_++ > 0 && Clock::now() - shown_ < std::chrono::seconds(10)) return;
    shown_ = Clock::now();
    std::cout << "nucert: " << suite_.name << " at effort " << name_of(suite_.effort) << ", case "
              << grouped(sent_) << '\n'
              << std::flush;
  }

  std::uint64_t sent_ = 0;
  Clock::time_point shown_;
  PropertySuite suite_;
  std::optional<Report> report_;
};

void expect_property(Property property, const Report& report) {
  const Decision decision = decide(report);
  const PropertyResult& result = decision.properties.at(static_cast<std::size_t>(property));
  if (result.status == Status::kWaived) GTEST_SKIP() << "It fails, but is waived.";
  if (result.status == Status::kNotChecked) GTEST_SKIP() << result.note;
  if (result.finding == nullptr) return;
  std::string text;
  for (const Case& request : result.finding->counterexample) {
    text += "case    " + write_request(request).substr(0, 2000) + "\n";
    if (request.op == Op::kScenario)
      text += "story   " + story_of(request, "").front().second + "\n";
  }
  text += "allowed " + result.finding->failure.allowed + "\ngot     " +
          result.finding->failure.got + "\n" + diagnosis_of(*result.finding, report.mistakes);
  for (const MistakeFinding& mistake : report.mistakes) {
    if (mistake.waived || !mistake.properties.has(property)) continue;
    for (const std::string& waiver : mistake.waivers) text += "\nwaive   " + waiver;
  }
  if (!decision.would_certify.empty())
    text += "\nThese departures would explain every failure: " + names_text(decision.would_certify);
  FAIL() << text;
}

void expect_certificate(const Report& report) {
  const Decision decision = decide(report);
  for (const std::string& line : scope_of(report, decision, Detail::kBrief))
    std::cout << line << '\n';
  if (decision.verdict == Verdict::kCertified) return;
  std::string text = "The verdict is " + std::string(name_of(decision.verdict)) + ".";
  for (const std::string& doubt : decision.doubts) text += "\n" + doubt;
  FAIL() << text;
}

class TestOfRun : public testing::Test {
 public:
  explicit TestOfRun(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

}  // namespace

bool register_properties(const PropertySuite& suite) {
  const auto run = std::make_shared<SharedRun>(suite);
  const auto add = [&](const std::string& name, const std::function<void()>& body) {
    testing::RegisterTest(suite.name.c_str(), name.c_str(), nullptr, nullptr, suite.file,
                          suite.line, [body]() -> testing::Test* { return new TestOfRun(body); });
  };
  const Terms terms{suite.make_subject()->description(), suite.level};
  for (const Property property : Properties::all().members()) {
    if (ruled_out(property, terms) || suite.unreported.has(property)) continue;
    std::string name(name_of(property));
    std::replace(name.begin(), name.end(), '-', '_');
    add(name, [run, property] { expect_property(property, run->report()); });
  }
  add("verdict", [run] { expect_certificate(run->report()); });
  return true;
}

}  // namespace nucert::harness
