#include "certify/formats/case_file.h"

#include <algorithm>
#include <cmath>

#include "certify/formats/protocol_json.h"
#include "certify/formats/report_terms.h"
#include "certify/subjects/reference_subject.h"

namespace nucert::harness {
namespace {

// Neighbouring cases with random tokens are judged together, since seeds and frequencies are.
constexpr std::size_t kMostJudgedTogether = 64;

bool is_random(const Case& request) {
  const Case& first = request.members().front();
  return first.seeded() || first.uniform_draws;
}

// Tokens from a seed are the subject's own affair. So is how far a request gets before it is
// removed, but the reference's answer is one that is right.
bool has_known_answer(const Case& request) {
  return !request.members().front().seeded() &&
         std::ranges::all_of(request.scenario.requests,
                             [](const ScenarioRequest& one) { return one.settings.greedy(); });
}

// A stored log-probability may have been printed with fewer digits than a double has.
bool same_log_probability(double stored, double right) {
  return std::abs(stored - right) <= 1e-9 * (1 + std::abs(right));
}

bool same_answer(const Reply& a, const Reply& b) {
  return a.kind == b.kind && a.tokens == b.tokens &&
         (a.logprobs.empty() || std::equal(a.logprobs.begin(), a.logprobs.end(), b.logprobs.begin(),
                                           b.logprobs.end(), same_log_probability)) &&
         std::equal(a.replies.begin(), a.replies.end(), b.replies.begin(), b.replies.end(),
                    same_answer);
}

// A case that is written by hand may leave its op to be told from its arguments.
Op op_of(const Json& object) {
  if (const Json* op = optional_key(object, "op")) return to_enum<Op>(*op, "op");
  const bool seeded = object.contains("seed");
  if (object.contains("step_logits"))
    return seeded && !object.contains("random_values") ? Op::kGenerateSeeded : Op::kGenerate;
  if (object.contains("script")) return Op::kScenario;
  if (object.contains("requests")) return Op::kBatch;
  return object.contains("draws") ? Op::kSample : seeded ? Op::kSampleSeeded : Op::kNucleus;
}

StoredCase to_stored(const Json& object) {
  StoredCase stored{to_case(object, op_of(object))};
  if (const Json* note = optional_key(object, "note")) stored.note = to_text(*note, "note");
  const Json* const expect = optional_key(object, "expect");
  if (expect == nullptr) return stored;
  stored.expected = to_reply(*expect, stored.request);
  if (!has_known_answer(stored.request)) return stored;
  const Reply right = ReferenceSubject().answer(stored.request);
  if (right.kind != Reply::Kind::kUnsupported && !same_answer(*stored.expected, right)) {
    throw InputError("expect is not the contract's answer, which is " +
                     json_text(from_reply(right, stored.request)).substr(0, 200));
  }
  return stored;
}

void add_case(const Json& object, CaseFile& file) {
  StoredCase stored = to_stored(object);
  const bool joins =
      !file.trials.empty() &&
      optional_flag(object, "with_previous")
          .value_or(file.trials.back().size() < kMostJudgedTogether && is_random(stored.request) &&
                    is_random(file.trials.back().back().request));
  if (!joins) file.trials.emplace_back();
  file.trials.back().push_back(std::move(stored));
}

void add_report(const Json& report, CaseFile& file) {
  require_known_format(report);
  if (optional_key(report, "subject") != nullptr) file.terms = to_terms(report);
  file.setup = to_subject_setup(report);
  std::vector<Json> taken;
  const auto add_counterexamples = [&](const Json& entries, const char* key, bool only_new) {
    for (const Json& entry : to_list(entries, key)) {
      const Json* const cases = optional_key(entry, "counterexample");
      if (cases == nullptr || to_list(*cases, "counterexample").empty()) continue;
      if (only_new && std::ranges::count(taken, *cases) > 0) continue;
      taken.push_back(*cases);
      file.trials.emplace_back();
      for (const Json& object : *cases) file.trials.back().push_back(to_stored(object));
    }
  };
  add_counterexamples(required_key(report, "properties"), "properties", false);
  // Two mistakes may break one property, which holds the counterexample of only one.
  if (const Json* mistakes = optional_key(report, "mistakes"))
    add_counterexamples(*mistakes, "mistakes", true);
}

// An error's wording is no part of the contract.
void blank_errors(Json& reply) {
  if (reply.contains("error")) reply["error"] = true;
  if (!reply.contains("replies")) return;
  for (Json& member : reply["replies"]) blank_errors(member);
}

}  // namespace

CaseFile read_case_file(const FileBytes& file) {
  CaseFile cases;
  for_each_json(decode_text(file), file.name, [&](const Json& value) {
    if (value.is_array()) {
      for (const Json& object : value) add_case(object, cases);
    } else if (optional_key(value, "verdict") != nullptr) {
      add_report(value, cases);
    } else {
      add_case(value, cases);
    }
  });
  return cases;
}

std::vector<Trial> trials_of(const CaseFile& file) {
  std::vector<Trial> trials;
  for (const std::vector<StoredCase>& cases : file.trials) {
    trials.emplace_back();
    for (const StoredCase& stored : cases) trials.back().push_back(stored.request);
  }
  return trials;
}

std::string write_case_file(const Trial& trial, const std::string& note) {
  std::string text;
  for (const Case& request : trial) {
    Json object = from_case(request);
    if (!text.empty()) object["with_previous"] = true;
    object["note"] = note;
    const Reply right = is_random(request) || !has_known_answer(request)
                            ? Reply{Reply::Kind::kUnsupported}
                            : ReferenceSubject().answer(request);
    if (right.kind != Reply::Kind::kUnsupported)
      blank_errors(object["expect"] = from_reply(right, request));
    text += json_text(object) + "\n";
  }
  return text;
}

}  // namespace nucert::harness
