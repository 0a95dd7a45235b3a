#include "harness/judge/coverage.h"

#include <algorithm>
#include <cmath>

#include "harness/judge/request_check.h"
#include "harness/judge/step_judge.h"

#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// Float32 sums over a whole row of 262,144 tokens may err by 3 * 2^18 * 2^-24 = 0.047, and the
// widest class must still count.
constexpr Mass kSharpTolerance = 0.06;
constexpr std::size_t kLongestDesigned = 262144;
constexpr double kEverydayLogit = 64;

template <std::size_t kSize>
std::uint8_t class_of(std::size_t size, const std::array<std::size_t, kSize>& starts) {
  return static_cast<std::uint8_t>(std::upper_bound(starts.begin(), starts.end(), size) -
                                   starts.begin() - 1);
}

template <std::size_t kSize>
std::string class_text(std::size_t index, const std::array<std::size_t, kSize>& starts) {
  const std::string least = std::to_string(starts.at(index));
  if (index + 1 == kSize) return least + " or more";
  const std::size_t most = starts.at(index + 1) - 1;
  return most == starts.at(index) ? least : least + " to " + std::to_string(most);
}

EnumSet<Link> unforced(EnumSet<Link> links, const Description& subject) {
  for (const Link link : links.members()) {
    if (subject.forces(link)) links = links - EnumSet{link};
  }
  return links;
}

}  // namespace

Cell Cell::at(std::size_t index) {
  const std::size_t sizes = index / kLinkClasses;
  return {static_cast<std::uint8_t>(sizes / kNucleusClassStarts.size()),
          static_cast<std::uint8_t>(sizes % kNucleusClassStarts.size()),
          static_cast<Links>(index % kLinkClasses)};
}

std::string Cell::text() const {
  constexpr std::array<const char*, kLinkClasses> kLinks = {"top_p alone", "a temperature", "top_k",
                                                            "min_p or edits"};
  return "rows of " + class_text(length, kLengthClassStarts) + " tokens, a nucleus of " +
         class_text(nucleus, kNucleusClassStarts) + ", with " +
         kLinks.at(static_cast<std::size_t>(links));
}

std::optional<Cell> cell_of(const StepJudge& judge) {
  const Settings& settings = judge.settings();
  const Reading& reading = judge.readings().front();
  const bool everyday = is_everyday_top_p(settings.top_p) && !settings.greedy() &&
                        std::abs(judge.row().logits[0]) < kEverydayLogit;
  const bool sharp = judge.terms().level == Level::kExact ||
                     reading.cut_tolerance() <= kSharpTolerance + judge.terms().least_tolerance;
  if (!everyday || !sharp) return std::nullopt;
  std::size_t size = reading.sizes().least;
  while (size < reading.sizes().most && reading.cumulative(size) < settings.top_p) ++size;
  const EnumSet<Link> on = unforced(links_on(settings), judge.terms().subject);
  return Cell{class_of(judge.given().size(), kLengthClassStarts),
              class_of(size, kNucleusClassStarts),
              on.has_any(kFurtherLinks)    ? Cell::Links::kFurther
              : on.has(Link::kTopK)        ? Cell::Links::kTopK
              : on.has(Link::kTemperature) ? Cell::Links::kTemperature
                                           : Cell::Links::kPlain};
}

std::optional<std::pair<std::size_t, std::size_t>> lengths_in(std::size_t length_class,
                                                              const Description& subject) {
  const bool last = length_class + 1 == kLengthClassStarts.size();
  const std::size_t start = kLengthClassStarts.at(length_class);
  const std::size_t least = subject.length_near(start);
  const std::size_t end =
      last ? std::max(kLongestDesigned, least) + 1 : kLengthClassStarts.at(length_class + 1);
  if (least < start || least >= end) return std::nullopt;
  if (subject.lengths.empty()) return std::pair(least, std::min(end - 1, subject.most_vocab));
  return std::pair(least,
                   *(std::lower_bound(subject.lengths.begin(), subject.lengths.end(), end) - 1));
}

// Each heavy token may cost three roundings, and the rest of the softmax about a hundred.
double most_heavy_tokens(Dtype arithmetic, const Terms& terms) {
  if (terms.level == Level::kExact) return INFINITY;
  return std::max((static_cast<double>(kSharpTolerance) / roundoff(arithmetic) - 100) / 3.5, 0.0);
}

std::size_t widest_nucleus(std::size_t length, const Terms& terms) {
  const Description& subject = terms.subject;
  const Values top_p = everyday_top_p(subject);
  if (top_p.empty()) return 0;
  // The tokens outside the nucleus must weigh nothing, which takes a span of ln(length) + 6.
  if (subject.inputs.has(Input::kLogits) && !terms.has(Feature::kMasks) &&
      2 * subject.max_logit < std::log(static_cast<double>(length)) + 6)
    return 0;
  auto heavy = static_cast<double>(length);
  if (subject.forces(Link::kTopK)) heavy = std::min(heavy, subject.range(Link::kTopK).most);
  // Heavy tokens differ by a factor of up to 8, and a forced min-p must not cut among them.
  if (subject.range(Link::kMinP).least > 0.12) return 1;
  heavy = std::min(
      heavy, most_heavy_tokens(subject.arithmetic_for(subject.dtypes.members().front()), terms));
  // The tokens beyond the nucleus are lighter than those in it, by a factor of up to 3 on average.
  const double share = top_p.back() / (top_p.back() + 3 * (1 - top_p.back()));
  return static_cast<std::size_t>(std::max(heavy * share - 2, 0.0));
}

std::vector<Cell> cells_for(const Terms& terms) {
  const Description& subject = terms.subject;
  if (subject.takes_only_scenarios()) return {};
  const EnumSet<Link> optional = unforced(links_offered(subject), subject);
  const std::array<bool, Cell::kLinkClasses> offered = {
      true, optional.has(Link::kTemperature),
      optional.has(Link::kTopK) && subject.range(Link::kTopK).most >= 1,
      optional.has_any(kFurtherLinks)};
  std::vector<Cell> cells;
  for (std::size_t index = 0; index < kCellCount; ++index) {
    const Cell cell = Cell::at(index);
    const auto lengths = lengths_in(cell.length, subject);
    if (!lengths || !offered.at(static_cast<std::size_t>(cell.links))) continue;
    auto widest = static_cast<double>(widest_nucleus(lengths->second, terms));
    if (cell.links == Cell::Links::kTopK)
      widest = std::min(widest, subject.range(Link::kTopK).most / 2);
    // A case is aimed a little inside its class, so that rounding the row cannot move it out.
    if (widest >= 1.25 * static_cast<double>(kNucleusClassStarts.at(cell.nucleus)) + 1)
      cells.push_back(cell);
  }
  return cells;
}

bool is_everyday(const Case& request, const Description& subject) {
  if (!request.is_single() || refusal_of(request)) return false;
  // An adapter may be unable to give a loop rows that differ, or an odd limit or EOS.
  if (request.generates() && (request.rows.empty() || request.rows.front() != request.rows.back() ||
                              request.max_new_tokens != std::ssize(request.rows) ||
                              request.eos_token_id != std::ssize(request.rows.front())))
    return false;
  const Settings& settings = request.settings;
  const Values& row = request.rows.front();
  const auto is_ordinary = [&](double value) {
    return std::abs(value) < kEverydayLogit && value != reference::mask_value(settings.input);
  };
  return (is_everyday_top_p(settings.top_p) || !subject.offers(Link::kTopP)) &&
         settings.temperature >= 0.5 && settings.temperature <= 1.5 &&
         settings.top_k < std::ssize(row) && row.size() > 1 &&
         !unforced(links_on(settings), subject).has_any(kFurtherLinks) &&
         settings.prompt_tokens.empty() && settings.output_tokens.empty() &&
         std::ranges::all_of(row, is_ordinary);
}

Values everyday_top_p(const Description& subject) {
  if (!subject.offers(Link::kTopP)) return {};
  const Range& range = subject.range(Link::kTopP);
  Values values = {0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99};
  for (double& value : values) value = std::clamp(value, range.least, range.most);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  std::erase_if(values, [](double value) { return value < 0.1 || value > 0.99; });
  return values;
}

}  // namespace nucert::harness
