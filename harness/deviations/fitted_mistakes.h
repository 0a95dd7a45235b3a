// Mistakes that have a number. A waiver gives it, and a diagnosis measures it with fitters.cpp.
#pragma once

#include "harness/deviations/table.h"

namespace nucert::harness::diagnose {

// With a length, it was seen only on some rows that are as long.
Deviation hidden_top_k(std::size_t top_k, std::size_t length, const Form& form);
Deviation hidden_min_p(double min_p, const Form& form);
Deviation hidden_top_p(double top_p, const Form& form);
Deviation fixed_top_p(double top_p);
Deviation shifted_top_p(double shift);
Deviation top_p_ignored_above(double top_p);
Deviation scaled_temperature(double scale);
Deviation fixed_temperature(double temperature);
Deviation shifted_temperature(double shift);
// A temperature below `least` is taken for `instead`, which is 0 or that floor.
Deviation least_temperature(double least, double instead);
// A window of 0 is the whole history. It is aimed at this penalty.
Deviation history_window(std::size_t window, Link link, const Form& form);

// How many random tokens are sure to show one that has this share.
std::size_t tokens_to_see(double share);
// Two tokens, of which the second has half of the mass that top_p leaves over.
Probe pair_with_spare_mass(double spare);
// The leading token is in the history, and so many others follow it. In odd probes as many precede
// it.
Probe after_others(Link link, std::size_t others, std::size_t number);

}  // namespace nucert::harness::diagnose
