// Rows and settings that tell a right sampler from a slightly wrong one in few tokens.
#pragma once

#include <vector>

#include "harness/generate/random.h"
#include "harness/model/subject.h"

namespace nucert::harness {

struct Draft {
  Values row;
  Settings settings;
};

class Drafter {
 public:
  // Both must outlive this.
  Drafter(const Terms& terms, Random& random);

  bool offers(Link link) const { return terms_.subject.offers(link); }
  // Every link is off. The row has distinct logits in a random order, which fall by about `drop`.
  Draft plain(std::size_t length, double drop);
  // One heavy token, and others that are each `gap` below it or a little more.
  Draft heavy_and_light(std::size_t length, double gap);
  void add_temperature(Draft& draft);
  // Sets a cut just short of keeping one token more, or just short of keeping one fewer. The first
  // shows in a single stray token, and the second only in frequencies.
  enum class Edge { kNearlyMore, kNearlyFewer, kMiddle };
  void add_cut(Draft& draft, Link cut, Edge edge);
  // Makes the best token the only one, in one of the ways that the subject has.
  void keep_only_best(Draft& draft);

  // Two tokens that an edit leaves nearly level, so that a small error in it changes the winner.
  // With `repeats`, it is the output of that many steps that makes the history, and not the prompt.
  Draft close_race(Link edit, EnumSet<Link> other_edits, std::size_t repeats, bool long_history);
  // The least gap between two logits that their errors cannot close.
  double least_gap() const;

 private:
  void turn_on(Link edit, Id token, bool lowers, Settings& settings);

  const Terms& terms_;
  Random& random_;
  Settings all_off_;
};

}  // namespace nucert::harness
