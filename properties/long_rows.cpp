// The contract holds at production's sizes.
#include <algorithm>
#include <cmath>
#include "harness/generate/random.h"
#include "harness/judge/coverage.h"
#include "harness/links/links.h"
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// A real vocabulary in the cell's class of lengths, as far as the subject takes one.
std::size_t length_for(Cell cell, const Terms& terms, std::size_t turn) {
  constexpr std::array<std::array<std::size_t, 3>, kLengthClassStarts.size()> kLengths = {
      {{256, 1000, 1024},
       {4096, 8192, 16384},
       {32000, 50257, 65536},
       {100277, 128256, 151936},
       {200019, 256000, 262144}}};
  const auto [least, most] = lengths_in(cell.length, terms.subject).value_or(std::pair(1, 1));
  const std::size_t length =
      terms.subject.length_near(std::clamp(kLengths.at(cell.length).at(turn % 3), least, most));
  return widest_nucleus(length, terms) >= 2 * kNucleusClassStarts.at(cell.nucleus) + 1 ? length
                                                                                       : most;
}

std::size_t nucleus_for(Cell cell, std::size_t widest, bool first_round, Random& random) {
  if (cell.nucleus == 0) return 1;
  const bool last = cell.nucleus + 1U == kNucleusClassStarts.size();
  const double least =
      std::floor(1.25 * static_cast<double>(kNucleusClassStarts.at(cell.nucleus))) + 1;
  const double most = std::max(
      least, std::min(static_cast<double>(widest),
                      last ? INFINITY
                           : 0.8 * static_cast<double>(kNucleusClassStarts.at(cell.nucleus + 1))));
  // The first round has both ends of each class: its narrowest nucleus is the sharpest.
  if (first_round && cell.links == Cell::Links::kPlain)
    return static_cast<std::size_t>(last ? most : least);
  if (first_round && cell.links == Cell::Links::kTemperature)
    return static_cast<std::size_t>(last ? least : most);
  return static_cast<std::size_t>(random.log_uniform(least, most));
}

// Each cell of the coverage grid in turn, whatever the seed.
void coverage_grid(const Slot& slot) {
  const std::vector<Cell> cells = cells_for(slot.terms);
  const Cell cell = cells[slot.ordinal % cells.size()];
  const std::uint64_t round = slot.ordinal / cells.size();
  Random random(slot.recipe.seed);
  const std::size_t length =
      length_for(cell, slot.terms, round + cell.nucleus + static_cast<std::size_t>(cell.links));
  auto widest = static_cast<double>(widest_nucleus(length, slot.terms));
  if (cell.links == Cell::Links::kTopK)
    widest = std::min(widest, slot.terms.subject.range(Link::kTopK).most / 2);
  // A case with a later link may have the earlier ones too, as production's cases do.
  const auto has = [&](Cell::Links links) {
    return cell.links == links || (cell.links > links && random.one_in(2));
  };
  slot.recipe = {.structure = Structure::kEveryday,
                 .length = static_cast<std::uint32_t>(length),
                 .temperature = has(Cell::Links::kTemperature) ? TemperatureKind::kTempered
                                                               : TemperatureKind::kNone,
                 .top_k = cell.links == Cell::Links::kTopK,
                 .draws = 32,
                 .seed = random.next(),
                 .links = cell.links == Cell::Links::kFurther ? kFurtherLinks : EnumSet<Link>(),
                 .nucleus = static_cast<std::uint32_t>(
                     nucleus_for(cell, static_cast<std::size_t>(widest), round == 0, random))};
  // The sharpest ops cover the grid first. A seeded op often has a kernel of its own.
  if (round % 2 == 1 && cell.nucleus % 2 == cell.length % 2) slot.recipe.op = Op::kSampleSeeded;
}

// For a smoke test, which has no time for the grid: each width of nucleus once, on one long row.
void one_of_each_width(const Slot& slot) {
  slot.recipe = {.structure = Structure::kEveryday,
                 .length = slot.in_turn<std::uint32_t>({50257, 128256}),
                 .draws = 16,
                 .seed = slot.recipe.seed,
                 .nucleus = slot.in_turn<std::uint32_t>({5, 40, 300, 1500})};
}

bool gives_random_tokens(const Terms& terms) {
  const EnumSet<Op> ops = terms.subject.row_ops();
  return terms.subject.most_vocab >= kLongRow &&
         (ops.has(Op::kSampleSeeded) ||
          (ops.has(Op::kSample) && terms.level == Level::kDistribution));
}

// Outside a narrow nucleus one stray token is proof. 4,000 draws miss a leak of 0.2% about once in
// 3,000 runs.
void stray_tokens(const Slot& slot) {
  slot.recipe = {
      .structure = Structure::kEveryday,
      .length = slot.in_turn<std::uint32_t>({50304, 128256, 32000, 262144}),
      .draws = slot.in_turn<std::uint32_t>({4000, 2000, 8000, 1000}),
      .op = slot.terms.subject.ops.has(Op::kSampleSeeded) ? Op::kSampleSeeded : Op::kSample,
      .seed = slot.recipe.seed,
      .nucleus = slot.in_turn<std::uint32_t>({1, 3, 2})};
}

// Where only tokens show, an error in top_p must be found by counting. At a top_p of 0.1, an error
// of 0.005 leaves 2.4% of the draws beyond the tolerance, and the test needs 2,200 draws for that.
void wide_nucleus_by_counts(const Slot& slot) {
  slot.recipe = {.structure = Structure::kEveryday,
                 .length = slot.in_turn<std::uint32_t>({100277, 200019}),
                 .threshold = Threshold::kTiny,
                 .draws = 2800,
                 .seed = slot.recipe.seed,
                 .nucleus = slot.in_turn<std::uint32_t>({1040, 1040, 4200})};
}

// The grid's widest class is open above, so this spreads nuclei over it, at the most usual top_p.
void very_wide_nuclei(const Slot& slot) {
  Random random(slot.recipe.seed);
  const double least = slot.in_turn({20000.0, 50000.0});
  slot.recipe = {.structure = Structure::kEveryday,
                 .length = slot.in_turn<std::uint32_t>({262144, 151936, 200019}),
                 .threshold = Threshold::kEveryday,
                 .draws = 32,
                 .seed = random.next(),
                 .nucleus = static_cast<std::uint32_t>(random.log_uniform(least, 2 * least))};
}

// Servers send real vocabularies in batches, and batches often have a kernel of their own.
void everyday_batches(const Slot& slot) {
  slot.recipe = {.structure = Structure::kEveryday,
                 .length = slot.in_turn<std::uint32_t>({128256, 50257, 262144}),
                 .temperature = slot.in_turn({TemperatureKind::kNone, TemperatureKind::kTempered}),
                 .draws = 96,
                 .seed = slot.recipe.seed,
                 .nucleus = slot.in_turn<std::uint32_t>({3000, 200, 20, 9000}),
                 .batch_size = slot.in_turn<std::uint32_t>({2, 3})};
}

// From 8,191 to 49,153 tokens.
void large_block_widths(const Slot& slot) {
  slot.recipe.length = length_around_width(
      slot.effort <= Effort::kQuick ? 5 * slot.ordinal + 2 : slot.ordinal, 13, 3);
  focus_on_long_row(slot);
  slot.recipe.draws = std::min(slot.recipe.draws, 32U);
}

// Real vocabularies, and the limits of 16 and 17 bits.
void real_vocabularies(const Slot& slot) {
  slot.recipe.length =
      slot.in_turn<std::uint32_t>({262144, 65537, 131073, 128256, 65536, 151936, 262143, 65535,
                                   100277, 131072, 50257, 200019, 131071});
  focus_on_long_row(slot);
}

// The widths of the logits of widely used open models, from BERT's to Gemma's.
constexpr std::array<std::uint32_t, 35> kModelVocabularies = {
    30522,  32000,  32001,  32016,  32064,  32128,  32256,  49152,  50257,  50272,  50304,  50432,
    51200,  51865,  51866,  64000,  65024,  92544,  100277, 100352, 102400, 128256, 129280, 151552,
    151936, 152064, 163840, 200019, 200064, 201088, 202048, 248320, 250880, 256000, 262208};
// Those around 8,192, 12,288 and so on up to 262,144. The family block-widths has the shorter ones.
constexpr std::uint64_t kLengthsAroundWidths = 33;

// A kernel may be wrong at one length alone. The best token is the last, which is the first to be
// lost. Random tokens show a stray at once, but a cut that is short only after hundreds.
void every_usual_length(const Slot& slot) {
  const std::uint64_t turn = slot.ordinal % (kModelVocabularies.size() + kLengthsAroundWidths);
  slot.recipe = {.structure = Structure::kEveryday,
                 .length = turn < kLengthsAroundWidths
                               ? length_around_width(turn, 13, 6)
                               : kModelVocabularies.at(turn - kLengthsAroundWidths),
                 .order = Order::kHeavyAtEdges,
                 .draws = 8,
                 .seed = slot.recipe.seed,
                 .nucleus = sees_only_tokens(slot.terms) ? 1U : 300U};
  if (slot.recipe.nucleus == 1) slot.recipe.threshold = Threshold::kTiny;
}
constexpr std::uint64_t kUsualLengths = kModelVocabularies.size() + kLengthsAroundWidths;

// A kept set shows at once that the lightest tokens are lost, which a count could not.
void light_tails(const Slot& slot) {
  slot.recipe = {.structure = Structure::kTail,
                 .length = slot.in_turn<std::uint32_t>({50257, 128256, 32000}),
                 .shape = slot.in_turn({Shape::kLevels, Shape::kPlateau}),
                 .threshold = slot.ordinal % 4 < 2 ? Threshold::kOne : Threshold::kTypical,
                 .draws = 160,
                 .op = Op::kNucleus,
                 .seed = slot.recipe.seed};
}

// The tail of a long row: most of its mass, next to none of it, or some.
void long_tails(const Slot& slot) {
  Recipe& recipe = slot.recipe;
  recipe.structure = Structure::kTail;
  recipe.length = slot.in_turn<std::uint32_t>({12289, 16385, 50257, 128256, 32000, 131073, 65537});
  recipe.shape = slot.in_turn({Shape::kGaussian, Shape::kSparse, Shape::kPlateau, Shape::kSparse});
  recipe.draws = slot.effort > Effort::kQuick && recipe.shape == Shape::kPlateau ? 280 : 160;
  recipe.top_k = slot.ordinal % 5 == 4;
  recipe.threshold = slot.ordinal % 2 == 0 ? Threshold::kTypical : Threshold::kOne;
}

// A subject that is only a seeded loop gets too little of a tail above for a count to be sure.
// These two trials are dear, but each has about twice the tokens that its kind of fault needs.
void tails_through_a_loop(const Slot& slot) {
  slot.recipe = {.structure = Structure::kTail,
                 .length = slot.in_turn<std::uint32_t>({32000, 50257}),
                 .shape = slot.in_turn({Shape::kSparse, Shape::kPlateau}),
                 .threshold = Threshold::kOne,
                 .draws = slot.in_turn<std::uint32_t>({400, 320}),
                 .op = Op::kGenerateSeeded,
                 .seed = slot.recipe.seed};
}

}  // namespace

PropertyRules long_rows() {
  return {
      .id = Property::kLongRows,
      .kind = PropertyKind::kCircumstance,
      .statement = "The contract holds for rows of more than 1,024 tokens.",
      .specificity = 10,
      // The coverage grid is what demands enough of these, cell by cell.
      .least_cases = 20,
      .needs = [](Needs& needs) { needs.tokens(kLongRow); },
      .tested_by =
          [](const Pass& pass) {
            return pass.check == Check::kStep && pass.step->judge.given().size() >= kLongRow;
          },
      // Where every row is long, its length explains nothing.
      .explains =
          [](const Miss& miss) {
            return miss.terms.subject.length_near(1) < kLongRow &&
                   happened_where(miss, [](const Values& row) { return row.size() >= kLongRow; });
          },
      .families =
          {{"coverage-grid", {0, 1, 2, 12}, FamilySize::kPerCell, coverage_grid, always},
           {"one-of-each-width", {4, 0, 0, 0}, FamilySize::kFixed, one_of_each_width},
           {"stray-tokens", {0, 1, 2, 12}, FamilySize::kFixed, stray_tokens, gives_random_tokens},
           {"wide-nucleus-by-counts",
            {0, 1, 1, 6},
            FamilySize::kFixed,
            wide_nucleus_by_counts,
            [](const Terms& terms) {
              return gives_random_tokens(terms) && sees_only_tokens(terms.unwatched());
            }},
           {"very-wide-nuclei",
            {0, 2, 3, 24},
            FamilySize::kFixed,
            very_wide_nuclei,
            [](const Terms& terms) {
              return widest_nucleus(terms.subject.length_near(151936), terms) >= 100000;
            }},
           {"everyday-batches",
            {0, 2, 4, 36},
            FamilySize::kFixed,
            everyday_batches,
            [](const Terms& terms) {
              return !terms.subject.batch_ops().empty() && terms.subject.most_vocab >= kLongRow;
            }},
           {"large-block-widths", {0, 4, 36, 360}, FamilySize::kFixed, large_block_widths},
           {"real-vocabularies", {1, 3, 21, 210}, FamilySize::kFixed, real_vocabularies},
           {"every-usual-length",
            {0, kUsualLengths, kUsualLengths, 4 * kUsualLengths},
            FamilySize::kFixed,
            every_usual_length,
            [](const Terms& terms) {
              const Description& subject = terms.subject;
              return subject.lengths.empty() && subject.least_vocab < subject.most_vocab &&
                     subject.most_vocab > length_around_width(0, 13, 1);
            }},
           {"long-tails", {0, 2, 5, 36}, FamilySize::kFixed, long_tails},
           {"light-tails",
            {0, 6, 12, 72},
            FamilySize::kFixed,
            light_tails,
            [](const Terms& terms) {
              return terms.subject.ops.has(Op::kNucleus) && terms.subject.most_vocab >= kLongRow;
            }},
           {"tails-through-a-loop",
            {0, 0, 2, 4},
            FamilySize::kFixed,
            tails_through_a_loop,
            [](const Terms& terms) {
              return terms.subject.row_ops() == EnumSet{Op::kGenerateSeeded} &&
                     terms.subject.most_vocab >= kLongRow;
            }}}};
}

}  // namespace nucert::harness
