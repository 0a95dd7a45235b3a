// One row's way through the contract: validate it, make the cuts, then draw from what is kept.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "src/candidates.h"
#include "src/kept_set.h"
#include "src/stages.h"
#include "src/validate.h"

namespace nucert::detail {

template <class T>
class Pipeline {
 public:
  explicit Pipeline(Stages& stages) : stages_(stages) {}

  // Validates a row, and makes it the candidates. The keys must outlive the calls that follow.
  void start(std::span<const T> keys, Input input, Index step);
  // Applies the chain's temperature and cuts.
  void select(const Chain& chain);
  // The order is that of the settings.
  Token draw(double draw, Scan order);
  std::span<const Token> nucleus();
  // Writes each token's log-probability among those that are kept.
  void log_probabilities(std::span<const Token> tokens, std::span<double> out);

 private:
  Token id_at(std::size_t position) const;
  bool survey(std::span<const T> keys);
  template <class Find>
  void keep_through(const Find& find_last, bool will_rank);
  void copy_through(Crossing last, bool will_rank);
  void finish_cut();

  Stages& stages_;
  Candidates<T> candidates_;
  Scratch<T> block_tops_;
  // Each of the three cuts narrows the candidates, perhaps by way of the head of the ranking.
  std::array<Sublist<T>, 6> kept_;
  std::size_t narrowings_ = 0;
  // A wide nucleus is not copied out until something needs more than the tally can give.
  std::optional<Crossing> pending_cut_;
  bool tally_is_cut_ = false;
  std::span<const T> row_;
  Scratch<Token> ids_;
};

}  // namespace nucert::detail
