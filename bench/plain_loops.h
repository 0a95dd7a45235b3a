// Tuned float32 vector loops that share nothing with the sampler: its floors, and parts of a peer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace nucert::bench {

// The least that greedy decoding must do.
float maximum(std::span<const float> logits);

// The sum of exp(logit - top), each to about 1e-7. Writes the terms too, unless `weights` is null.
float sum_of_exp(std::span<const float> logits, float top, float* weights);

// Writes each weight that reaches `least` as its bits above its ID, so that they sort as integers.
std::size_t pack_heavy(std::span<const float> weights, float least, std::uint64_t* packed);

// Writes the largest logit of each block, whose size is a multiple of 32. The last may be short.
void block_maxima(std::span<const float> logits, std::size_t block, float* maxima);

}  // namespace nucert::bench
