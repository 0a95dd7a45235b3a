// A whole chain as a careful engineer writes it in C++. One vector pass finds each block's maximum,
// which gives a bound under which top-k or min-p keeps nothing. Only the rest are weighed.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "bench/plain_loops.h"
#include "bench/prefilter_peer.h"
#include "nucert/chain.h"

namespace nucert::bench {

class ChainPeer {
 public:
  // Its edits come first, and its first cut is top-k, if it has one.
  explicit ChainPeer(const Chain& chain) : chain_(chain) {}

  int sample(std::span<const float> given, double draw) {
    const std::span<const float> logits = edited(given);
    if (chain_.top_k == 0 && chain_.min_p == 0) return top_p_.sample(logits, chain_.top_p, draw);
    gather(logits);
    double temperature = 1;
    for (const Link link : chain_.links) {
      if (link == Link::kTemperature) temperature = chain_.temperature;
      if (link == Link::kTopP && chain_.top_p < 1)
        kept_.resize(place_of(chain_.top_p, temperature) + 1);
      if (link == Link::kMinP && chain_.min_p > 0) {
        const double least = top_ + temperature * std::log(chain_.min_p);
        std::erase_if(kept_, [&](const Candidate& one) { return one.logit < least; });
      }
    }
    return kept_[place_of(draw, temperature)].id;
  }

 private:
  static constexpr std::size_t kBlock = 256;

  struct Candidate {
    float logit;
    int id;
  };

  // The row is not the sampler's to change, here as in nucert, so edits go into a copy.
  std::span<const float> edited(std::span<const float> logits) {
    if (chain_.logit_bias.empty() && chain_.output_tokens.empty()) return logits;
    copy_.assign(logits.begin(), logits.end());
    counts_.resize(logits.size());
    for (const auto [token, bias] : chain_.logit_bias) copy_[token] += static_cast<float>(bias);
    for (const std::int64_t token : chain_.output_tokens) ++counts_[token];
    for (const std::int64_t token : chain_.output_tokens) {
      if (counts_[token] == 0) continue;
      const double logit = copy_[token];
      const double penalty = chain_.repetition_penalty;
      copy_[token] =
          static_cast<float>((logit > 0 ? logit / penalty : logit * penalty) -
                             chain_.presence_penalty - chain_.frequency_penalty * counts_[token]);
      counts_[token] = 0;
    }
    return copy_;
  }

  void gather(std::span<const float> logits) {
    maxima_.resize((logits.size() + kBlock - 1) / kBlock);
    block_maxima(logits, kBlock, maxima_.data());
    top_ = maximum(maxima_);
    const auto top_k = static_cast<std::size_t>(chain_.top_k);
    float least = -INFINITY;
    if (top_k == 0) {
      least = top_ + static_cast<float>(chain_.temperature * std::log(chain_.min_p));
    } else if (top_k <= maxima_.size()) {
      ranked_ = maxima_;
      std::ranges::nth_element(ranked_, ranked_.begin() + chain_.top_k - 1, std::greater<>());
      least = ranked_[top_k - 1];
    }
    kept_.clear();
    for (std::size_t block = 0; block < maxima_.size(); ++block) {
      if (maxima_[block] < least) continue;
      const std::size_t start = block * kBlock;
      const std::span part = logits.subspan(start, std::min(kBlock, logits.size() - start));
      for (const std::uint64_t one : std::span(packed_, pack_heavy(part, least, packed_))) {
        const std::size_t id = start + (one & 0xFFFFFFFF);
        kept_.push_back({logits[id], static_cast<int>(id)});
      }
    }
    if (top_k == 0) return;
    const auto end = kept_.begin() + std::min(std::ssize(kept_), std::ptrdiff_t{chain_.top_k});
    std::ranges::partial_sort(kept_, end, std::greater<>(), &Candidate::logit);
    kept_.erase(end, kept_.end());
  }

  // Of the first candidate at which the mass reaches this share.
  std::size_t place_of(double share, double temperature) {
    const auto scale = static_cast<float>(1 / temperature);
    scaled_.clear();
    for (const Candidate& one : kept_) scaled_.push_back(one.logit * scale);
    weights_.resize(scaled_.size());
    double left = share * sum_of_exp(scaled_, top_ * scale, weights_.data());
    std::size_t place = 0;
    while (place + 1 < kept_.size() && (left -= weights_[place]) > 0) ++place;
    return place;
  }

  Chain chain_;
  PrefilterPeer top_p_{PrefilterPeer::Sort::kVectorised};
  float top_ = 0;
  std::vector<float> copy_, maxima_, ranked_, scaled_, weights_;
  std::vector<int> counts_;
  std::vector<Candidate> kept_;
  std::uint64_t packed_[kBlock];
};

}  // namespace nucert::bench
