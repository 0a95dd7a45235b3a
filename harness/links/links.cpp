#include "harness/links/links.h"

namespace nucert::harness {

// The judge's readings and the Aimer are built round these two, so they need no file of their own.
LinkTraits temperature_traits() {
  return {.feature = Feature::kTemperature, .help = "Default 1; 0 is greedy", .simpler = {2, 0.5}};
}
LinkTraits top_p_traits() {
  return {.help = "Keep the fewest tokens that hold this share", .simpler = {0.7, 0.9, 0.5}};
}

const LinkTraits& traits_of(Link link) {
#define NUCERT_TRAITS(enumerator, name) name##_traits(),
  static const std::array table = {NUCERT_LINKS(NUCERT_TRAITS)};
#undef NUCERT_TRAITS
  return table.at(static_cast<std::size_t>(link));
}

EnumSet<Link> links_on(const Settings& settings) {
  EnumSet<Link> on;
  for (const Link link : settings.chain) on.add_if(link, reference::is_on(link, settings));
  return on;
}

EnumSet<Link> links_offered(const Description& subject) {
  EnumSet<Link> offered;
  for (const Link link : Chain()) offered.add_if(link, subject.offers(link));
  return offered;
}

std::vector<Chain> other_orders(const Settings& settings) {
  const Chain& chain = settings.chain;
  const EnumSet<Link> on = links_on(settings);
  std::vector<Chain> orders;
  for (std::size_t from = 0; from < chain.size(); ++from) {
    for (std::size_t to = 0; to < chain.size(); ++to) {
      if (from != to && on.has(chain[from]) && on.has(chain[to]) &&
          reference::is_edit(chain[from]) == reference::is_edit(chain[to]))
        orders.push_back(chain.moved(from, to));
    }
  }
  return orders;
}

}  // namespace nucert::harness
