#include "properties/catalogue/catalogue.h"

namespace nucert::harness::catalogue {

std::vector<Fault> unseen_faults() { return {}; }

}  // namespace nucert::harness::catalogue
