// One row's way through a chain, after its edits: make the cuts, then draw from what is kept.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "src/candidates.h"
#include "src/finding.h"
#include "src/kept_set.h"
#include "src/stages.h"

namespace nucert::detail {

// Any call may throw NeedsDoubles if the row has rounded edits.
template <class T>
class Pipeline {
 public:
  explicit Pipeline(Stages& stages) : stages_(stages) {}

  // Applies the chain's temperature and cuts. The row must outlive the calls that follow.
  void select(const Candidates<T>& row, const Chain& chain);
  // The order is that of the chain.
  Token draw(double draw, Scan order);
  std::span<const Token> nucleus();
  // Writes each token's log-probability among those that are kept.
  void log_probabilities(std::span<const Token> tokens, std::span<double> out);

 private:
  // A wide nucleus is not copied out until something needs more than its tally can give.
  struct PendingCut {
    Finding<T> last;
    bool tally_is_cut = false;
  };

  void keep_through(const Finding<T>& last, bool will_rank);
  void copy_through(const Finding<T>& last, bool will_rank);
  void finish_cut();
  std::optional<std::size_t> draw_from_pending_cut(PendingCut& cut, double threshold);
  void survey(std::span<const T> keys);
  void require_true_ties(double key);
  Token id_at(std::size_t position) const;

  Stages& stages_;
  std::span<const T> row_;
  Candidates<T> candidates_;
  Scratch<T> block_tops_;
  // Each of the three cuts narrows the candidates, perhaps by way of the head of the ranking.
  std::array<Sublist<T>, 6> kept_;
  std::size_t narrowings_ = 0;
  std::optional<PendingCut> pending_cut_;
  Scratch<Token> ids_;
};

}  // namespace nucert::detail
