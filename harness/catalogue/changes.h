// What the files in faults/ and honest/ are built from, and the list that each of them gives.
// In their comments, W(3,1) is the logits [ln 3, ln 1] and u is the draw.
#pragma once

#include <algorithm>
#include <cmath>

#include "harness/catalogue/catalogue.h"
#include "harness/model/engine_presets.h"

namespace nucert::harness::catalogue {

using Faults = std::vector<Fault>;

Faults top_p_faults();
Faults ranking_faults();
Faults softmax_faults();
Faults draw_faults();
Faults validation_faults();
Faults batch_faults();
Faults state_faults();
Faults loop_faults();
Faults long_row_faults();
Faults min_p_faults();
Faults logit_bias_faults();
Faults penalty_faults();
Faults history_faults();
Faults link_order_faults();
Faults log_probability_faults();
Faults value_faults();
Faults shape_faults();

std::vector<Honest> honest_methods();
std::vector<Honest> honest_engines();
Honest watched_sampler();

// The sizes by which a GPU kernel divides a row.
inline constexpr std::size_t kWarp = 32;
inline constexpr std::size_t kBlock = 256;

// Changes.

using Hook = Parts::Stage Parts::*;
Change replacing(Hook hook, const Parts::Stage& stage);
Change preceding(Hook hook, const Parts::Stage& more);
Change following(Hook hook, const Parts::Stage& more);
// Changes the row or the settings, once they have been validated.
Change reading_input(const Parts::Stage& change);
// Replaces how many ranked tokens top-p keeps.
Change keeping(const std::function<std::size_t(Work&)>& size);
Change rewriting_batch(const std::function<void(std::vector<Case>&)>& change);
Change finishing(const std::function<void(const Case&, Reply&)>& change);

// The reply has the row that is left, after an edit to the nucleus's final probabilities.
Change returning_row(ReturnedRow::Kind kind, const Parts::Stage& edit = nullptr);
// The reply lists the log-probabilities of this many of the best tokens; 0 is the whole row.
Change listing_logprobs(std::size_t best);

// Where the running row is. Outside a batch, `requests` is empty.
struct PlaceInBatch {
  std::span<const Case> requests;
  std::size_t row = 0;
};
std::shared_ptr<const PlaceInBatch> watch_batches(Parts& parts);

// Steps that several samplers share.

// How many tokens a right top-p keeps.
std::size_t honest_size(const Work& work);
// Shortens the ranking to this size, and then to the end of the tie that it falls in.
void keep_with_ties(Work& work, std::size_t size);
// Top-p with > in place of >=.
std::size_t strict_size(const Work& work);
// Top-k that leaves the probabilities as they were on the whole row.
void top_k_without_renormalising(Work& work);
// Top-p as transformers and vLLM write it: it drops 1 - top_p from the light end.
void cut_from_tail(Work& work);
// Divides the row by the temperature, so that the softmax does not.
void divide_first(Work& work);
// Puts tokens of equal probability in an order that the key fixes.
void shuffle_ties(Work& work, std::uint32_t key);

// Declarations.

using Engine = EnginePreset;
inline constexpr Engine kDefaultChain;

// Offers every link of the engine's chain, in its order and with its history.
Declare like(const Engine& engine, std::optional<Point> logprobs = {});
Declare departing(Departures departures, EnumSet<Scan> scans = {Scan::kId});
Declare taking(Input input, Dtype dtype);
Declare both(const Declare& first, const Declare& second);
// Gives this declaration to each fault that has none of its own.
Faults declaring(const Declare& declare, Faults faults);

}  // namespace nucert::harness::catalogue
