// Settings and draws that are computed from a row's true boundaries.
#pragma once

#include "harness/generate/form.h"
#include "harness/generate/recipe.h"
#include "harness/judge/step_judge.h"

namespace nucert::harness {

double choose_temperature(const Recipe& recipe, const Form& form, Random& random);

// What a link is given to choose its setting.
struct LinkAim {
  const Values& row;  // As the edits before this link leave it.
  Settings& settings;
  const Recipe& recipe;
  const Form& form;
  Random& random;

  // Sets the link to the nearest value that the subject takes.
  void set(Link link, double value) const;
  // The few most probable tokens, best first.
  std::vector<Id> leaders() const;
};

// Settings for a row, with every link that the recipe turns on aimed at it, but for top-p.
Settings aim_links(const Values& row, double temperature, const Recipe& recipe, const Form& form,
                   Random& random);

// A draw well inside one token's interval.
struct SafeDraw {
  double draw;
  Id token;
};

// Aims at one of the readings that the terms allow. The row must outlive this.
class Aimer {
 public:
  Aimer(const Values& row, const Settings& settings, const Form& form, Random& random);

  // Chooses top_p, and aims the draws that follow at its nucleus.
  double choose_top_p(const Recipe& recipe);

  // Those aimed at boundaries come first, and the rest are uniform.
  Values draws(std::size_t count, int ulps);
  SafeDraw safe_draw();

 private:
  const Reading& reading() const {
    return judge_.readings()[reading_choice_ % judge_.readings().size()];
  }
  std::size_t choose_size(bool inside_tie);
  double past(Mass boundary, Mass tolerance, double side);
  void lay_out_scan();
  double middle_of(std::size_t position) const;
  std::size_t position_by_mass();

  const Form& form_;
  Random& random_;
  StepJudge judge_;
  std::size_t reading_choice_;
  std::vector<Id> scan_;
  std::vector<Mass> edges_;  // edges_[i] and edges_[i + 1] bound the draws of scan_[i].
};

}  // namespace nucert::harness
