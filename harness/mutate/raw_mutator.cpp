// Mutates a raw input: it keeps the parent's numbers, and changes a few.
#include <algorithm>
#include <bit>
#include <cmath>

#include "harness/generate/aim.h"
#include "harness/links/links.h"
#include "harness/mutate/decoder.h"
#include "harness/mutate/mutator.h"
#include "harness/mutate/raw_input.h"

namespace nucert::harness::fuzz {
namespace {

// Rows up to this length cost no more than the fixed work of an input.
constexpr std::size_t kFreeLength = 32;
// Each input earns this many row values for each doubling of length. So every scale gets the same
// time, and all long rows together get about as much as the short ones.
constexpr std::int64_t kValuesEarned = 8;
// These leave room for the histories in the 2,048 bytes that a campaign allows.
constexpr std::size_t kMostRuns = 64;
constexpr std::size_t kMostBiases = 24;

// The changes that can be made to one input. Each leaves the rest of it as it is.
class Mutation {
 public:
  Mutation(RawInput& raw, const Terms& terms, const MutationTools& tools)
      : raw_(raw), terms_(terms), tools_(tools), random_(tools.random) {}

  // These need no arithmetic on the row, so they are made before its length is paid for.
  void change_a_number() {
    using M = Mutation;
    (this->*random_.pick({&M::add_logit,     &M::add_logit,          &M::add_logit,
                          &M::replace_logit, &M::copy_logit,         &M::copy_logit,
                          &M::nudge_logit,   &M::nudge_logit,        &M::remove_logits,
                          &M::remove_logits, &M::swap_logits,        &M::shift_row,
                          &M::resize_run,    &M::resize_run,         &M::change_draw,
                          &M::nudge_draw,    &M::nudge_setting,      &M::turn_link_off,
                          &M::turn_link_off, &M::change_temperature, &M::change_op,
                          &M::change_option, &M::change_token_count, &M::change_chain,
                          &M::change_history}))();
    if (random_.one_in(200)) make_invalid();
  }

  // These put a setting or a draw on a true boundary of the row as it now is, or close beside one.
  void snap(bool link, bool top_p, bool draws) {
    if (!link && !top_p && !draws) return;
    std::optional<Case> request = case_of(raw_, terms_);
    if (!request || request->rows.empty()) return;
    const Values& row = request->rows.front();
    Settings& settings = request->settings;
    const auto valid = [&] {
      return !reference::refusal(settings) && !reference::refusal(row, settings);
    };
    const Form form = form_of(raw_, terms_);
    using enum Threshold;
    const Recipe aim{.length = static_cast<std::uint32_t>(row.size()),
                     .top_k = true,
                     .top_k_inside_tie = random_.one_in(2),
                     .threshold = random_.pick({kOnBoundary, kOnBoundary, kOnBoundary,
                                                kPastTolerance, kPastTolerance, kInsideTie,
                                                kMidToken, kTypical, kOne, kOne, kNearOne, kTiny}),
                     .ulps = random_.pick({0, 0, 0, 1, -1, 2, -2})};
    if (link && valid()) snap_link(aim, form, row, settings);
    if (!valid()) return;
    Aimer aimer(row, settings, form, random_);
    if (top_p) raw_.settings.top_p = aimer.choose_top_p(aim);
    // A run would put nearly every boundary deep in the row, so give each size of nucleus its turn.
    if (raw_.length() > kFreeLength && random_.one_in(2)) {
      const double share = random_.log_uniform(1 / static_cast<double>(row.size()), 1);
      raw_.settings.top_p = form.top_p_near(share);
    }
    if (!draws || !kDrawOps.has(form.op)) return;
    for (const double draw : aimer.draws(random_.between(1, 6), aim.ulps)) put_draw(draw);
  }

  void make_cheap() {
    raw_.option(Option::kMoreTokens) = 0;
    for (Run& run : raw_.runs) run.count = std::min<std::size_t>(run.count, 2);
    while (raw_.length() > kFreeLength) erase_one(raw_.runs);
  }

 private:
  template <class T>
  T& any_of(std::vector<T>& list) {
    return list[random_.below(list.size())];
  }
  template <class T>
  void erase_one(std::vector<T>& list) {
    list.erase(list.begin() + random_.below(list.size()));
  }
  void insert(Run run) {
    if (raw_.runs.size() >= kMostRuns) erase_one(raw_.runs);
    raw_.runs.insert(raw_.runs.begin() + random_.below(raw_.runs.size() + 1), run);
  }
  void put_draw(double draw) {
    raw_.draws.push_back(draw);
    if (raw_.draws.size() > kMostDraws) raw_.draws.erase(raw_.draws.begin());
  }

  // A few ulps, or else any small share: a fault may lose any number of low bits.
  double nudged(double value, Dtype dtype) {
    if (!std::isfinite(round_to(dtype, value))) return 0;
    if (random_.one_in(2))
      return step_by(dtype, round_to(dtype, value), random_.pick({1, -1, 1, -1, 2, -2, 5, -5}));
    return value + random_.sign() * std::max(std::abs(value), 0.1) *
                       random_.log_uniform(roundoff(dtype), 0.1);
  }

  // Only differences of logits matter, so most are made from one that is already there.
  double new_logit() {
    const double other = any_of(raw_.runs).logit;
    const double base = std::isfinite(other) ? other : 0;
    if (random_.one_in(8)) {
      const double vast = random_.sign() * random_.log_uniform(1e3, largest(dtype()));
      const double mask = terms_.has(Feature::kMasks) ? -INFINITY : -1e4;
      return random_.pick({0.0, -0.0, mask, mask, mask, vast});
    }
    const auto whole = static_cast<double>(random_.between(2, 9));
    return base +
           random_.pick({random_.normal(), random_.normal(), 4 * random_.normal(),
                         std::round(4 * random_.normal()) / 2, random_.sign() * std::log(whole),
                         -random_.uniform(5, 40), -random_.log_uniform(10, 3000)});
  }

  Dtype dtype() const { return form_of(raw_, terms_).dtype; }
  Dtype arithmetic() const { return form_of(raw_, terms_).arithmetic(); }

  void add_logit() {
    for (int left = random_.pick({1, 1, 1, 2, 4}); left > 0; --left) insert({new_logit()});
  }
  void replace_logit() { any_of(raw_.runs).logit = new_logit(); }
  void nudge_logit() {
    double& logit = any_of(raw_.runs).logit;
    logit = nudged(logit, dtype());
  }
  // A tie, or nearly one.
  void copy_logit() {
    const double logit = any_of(raw_.runs).logit;
    const double copy = random_.one_in(3) ? nudged(logit, dtype()) : logit;
    if (random_.one_in(3)) {
      any_of(raw_.runs).logit = copy;
    } else {
      insert({copy});
    }
  }
  void remove_logits() {
    for (int left = random_.pick({1, 1, 2, 8}); left > 0 && raw_.runs.size() > 1; --left)
      erase_one(raw_.runs);
  }
  void swap_logits() { std::swap(any_of(raw_.runs), any_of(raw_.runs)); }
  // This changes no probability, but does change signs, rounding and overflow.
  void shift_row() {
    const double to_zero = -any_of(raw_.runs).logit;
    const double offset = random_.one_in(2) && std::isfinite(to_zero)
                              ? to_zero
                              : random_.sign() * std::round(random_.log_uniform(1, 1e5));
    for (Run& run : raw_.runs) run.logit += offset;
  }

  // The run, or the whole row, gets a length beside a power of two or one that the subject tests.
  void resize_run() {
    const std::size_t width = std::size_t{2} << random_.below(std::bit_width(kLongestRow) - 1);
    const std::span<const std::uint32_t> compared = tools_.compared_lengths;
    const std::size_t tested = compared.empty() ? width : compared[random_.below(compared.size())];
    const auto wanted = random_.pick<std::size_t>({1, random_.between(2, 8), random_.between(2, 24),
                                                   tested, width - 1 + random_.below(3),
                                                   random_.between(width / 2, width)});
    Run& run = any_of(raw_.runs);
    const std::size_t others = raw_.length() - run.count;
    const std::size_t count = wanted > others && !random_.one_in(3) ? wanted - others : wanted;
    run.count =
        std::max<std::size_t>(std::min(count, kLongestRow - std::min(others, kLongestRow)), 1);
  }

  void change_draw() {
    if (random_.one_in(2)) raw_.draws.resize(random_.between(1, raw_.draws.size()));
    put_draw(random_.pick({random_.unit(), 0.0, 1 - roundoff(arithmetic()), 0.5}));
  }
  void nudge_draw() {
    double& draw = any_of(raw_.draws);
    draw = form_of(raw_, terms_).draw_near(nudged(draw, arithmetic()));
  }

  void nudge_setting() {
    const std::vector<Link> on = links_on(raw_.settings).members();
    const Link link = on.empty() ? Link::kTopP : random_.pick(on);
    const reference::LinkRule& rule = reference::rule_of(link);
    Settings changed = raw_.settings;
    const double value = rule.value(changed);
    switch (traits_of(link).type) {
      case LinkTraits::Type::kReal:
        rule.set(changed, nudged(value, arithmetic()));
        break;
      case LinkTraits::Type::kWhole:
        rule.set(changed, value + random_.sign());
        break;
      case LinkTraits::Type::kList:
        double& bias = any_of(changed.logit_bias).bias;
        bias = nudged(bias, arithmetic());
    }
    if (!reference::refusal(changed)) raw_.settings = std::move(changed);
  }
  // Without this, every link would soon be on, and the cuts would leave one token.
  void turn_link_off() {
    const std::vector<Link> on = (links_on(raw_.settings) - EnumSet{Link::kTopP}).members();
    if (!on.empty()) reference::turn_off(random_.pick(on), raw_.settings);
  }
  void change_temperature() {
    const Recipe recipe{.temperature = random_.one_in(5) ? TemperatureKind::kGreedy
                                                         : TemperatureKind::kTempered};
    raw_.settings.temperature = choose_temperature(recipe, form_of(raw_, terms_), random_);
  }

  void change_op() { raw_.option(Option::kOp) = static_cast<std::uint32_t>(random_.below(60)); }
  void change_option() {
    const auto option = static_cast<Option>(random_.between(1, kOptionCount - 1));
    const std::size_t end = option == Option::kVariant || option == Option::kSeed ? 65536
                            : option == Option::kEos ? raw_.length() + 1
                                                     : 12;
    raw_.option(option) = static_cast<std::uint32_t>(random_.below(end));
  }
  void change_token_count() {
    if (form_of(raw_, terms_).op != Op::kSampleSeeded) return change_op();
    raw_.option(Option::kMoreTokens) =
        static_cast<std::uint32_t>(random_.log_uniform(1, kLongestStream));
  }
  void change_chain() {
    if (!terms_.has(Feature::kAnyChain)) return change_option();
    Chain& chain = raw_.settings.chain;
    chain = random_.one_in(8)
                ? Chain()
                : chain.moved(random_.below(chain.size()), random_.below(chain.size()));
    if (chain.size() > 1 && random_.one_in(8)) chain = chain.first(chain.size() - 1);
    // Reading it back puts the edits first.
    chain = read_raw(write_raw(raw_)).settings.chain;
  }
  void change_history() {
    if (!reference::reads_history(raw_.settings)) return change_option();
    std::vector<Id>& tokens =
        random_.one_in(2) ? raw_.settings.prompt_tokens : raw_.settings.output_tokens;
    if (!tokens.empty() && random_.one_in(2)) return erase_one(tokens);
    const bool repeats = !tokens.empty() && random_.one_in(2);
    const std::size_t length = std::max<std::size_t>(raw_.length(), 1);
    tokens.push_back(repeats ? any_of(tokens) : static_cast<Id>(random_.below(length)));
  }

  void make_invalid() {
    if (!terms_.has(Feature::kValidation)) return;
    Settings& settings = raw_.settings;
    *random_.pick({&any_of(raw_.runs).logit, &any_of(raw_.runs).logit, &any_of(raw_.draws),
                   &settings.top_p, &settings.temperature, &settings.min_p,
                   &settings.repetition_penalty}) =
        random_.pick<double>({NAN, INFINITY, -INFINITY, -1, 2});
  }

  // The table of links knows how to aim each one.
  void snap_link(const Recipe& recipe, const Form& form, const Values& row, Settings& settings) {
    std::vector<Link> links = links_offered(terms_.subject).members();
    std::erase_if(links, [&](Link link) {
      return traits_of(link).aim == nullptr ||
             (reference::is_edit(link) && form.input == Input::kProbs);
    });
    if (links.empty()) return;
    const Link link = random_.pick(links);
    Settings aimed = settings;
    reference::turn_off(link, aimed);
    if (kPenalties.has(link) && random_.one_in(2)) aimed.prompt_tokens = aimed.output_tokens = {};
    if (reference::refusal(row, aimed)) return;
    traits_of(link).aim({reference::edited(row, aimed), aimed, recipe, form, random_});
    aimed.logit_bias.resize(std::min(aimed.logit_bias.size(), kMostBiases));
    if (!form.takes(row, aimed)) return;
    settings = aimed;
    raw_.settings = std::move(aimed);
  }

  RawInput& raw_;
  const Terms& terms_;
  const MutationTools& tools_;
  Random& random_;
};

// How many row values the request costs. A subject may go over its row again for each seeded token,
// but that is far cheaper than a step of a loop, which the judge must rank afresh.
std::size_t cost_of(const RawInput& raw, Op op) {
  if (kLoopOps.has(op) && raw.length() > kFreeLength) return raw.length() * raw.draws.size();
  const std::size_t tokens = op == Op::kSampleSeeded ? raw.seeded_tokens() : 1;
  return raw.length() * std::max<std::size_t>(tokens / kSeededTokens, 1);
}

}  // namespace

bool RawMutator::affords(std::size_t values) {
  if (values <= kFreeLength) return true;
  std::int64_t& credit = credit_.at(std::bit_width(std::min(values, kLongestRow)));
  if (credit < static_cast<std::int64_t>(std::min(values, kLongestRow))) return false;
  credit -= static_cast<std::int64_t>(values);
  return true;
}

Bytes RawMutator::child_of(const Bytes& parent, const Terms& terms, const MutationTools& tools) {
  Random& random = tools.random;
  // A scale can save for one request only, so that no burst of long rows stalls the search.
  for (std::size_t bits = 0; bits < credit_.size(); ++bits)
    credit_[bits] = std::min(credit_[bits] + kValuesEarned, std::int64_t{1} << bits);

  const bool by_bytes = !parent.empty() && random.one_in(16);
  RawInput raw = read_raw(by_bytes ? tools.with_bytes_mutated(parent) : parent);
  // Descendants only gather detail, while some faults show on the plainest rows alone.
  if (random.one_in(16)) raw = {.runs = {{0}}, .draws = raw.draws, .options = raw.options};
  Mutation mutation(raw, terms, tools);
  for (int left = by_bytes ? 0 : random.pick({1, 1, 2, 3}); left > 0; --left)
    mutation.change_a_number();
  if (!affords(cost_of(raw, form_of(raw, terms).op))) mutation.make_cheap();
  const bool link = random.one_in(6);
  // A long row comes too seldom to be spent on boundaries that were its parent's.
  const bool is_long = raw.length() > kFreeLength;
  const bool top_p = is_long || random.one_in(3);
  mutation.snap(link, top_p, is_long || random.one_in(3));
  return write_raw(raw);
}

}  // namespace nucert::harness::fuzz
