// Stands for your own code: a filter that returns the kept IDs.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

inline std::vector<int> my_top_p(const std::vector<float>& logits, float top_p) {
  std::vector<int> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::stable_sort(ids.begin(), ids.end(), [&](int a, int b) { return logits[a] > logits[b]; });
  const auto weight = [&](int id) { return std::exp(logits[id] - logits[ids.front()]); };
  float total = 0;
  for (const int id : ids) total += weight(id);
  std::size_t kept = 1;
  for (float mass = 1; kept < ids.size() && mass < top_p * total; ++kept) mass += weight(ids[kept]);
  ids.resize(kept);
  return ids;
}
