#include "properties/catalogue/catalogue.h"

namespace nucert::harness::catalogue {

std::vector<Honest> unseen_honest_samplers() { return {}; }

}  // namespace nucert::harness::catalogue
