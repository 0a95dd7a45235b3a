// Mistakes in the log-probabilities that come with tokens.
#include <cmath>
#include <numbers>

#include "harness/deviations/table.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {

void add_logprob_mistakes(Deviations& mistakes, const Chain& chain, EnumSet<Link> offered) {
  const auto add = [&](Cause cause, std::function<Variants(Variant)> change) {
    // Each link is on in half of the probes, so that every two points come apart.
    const auto aim = [offered](std::size_t number) {
      const std::uint64_t some = number == 0 ? 0 : Random(number).next();
      Probe probe = everyday_probe(number, offered & EnumSet<Link>::from_bits(some));
      probe.tokens = 8;
      probe.settings.logprobs = static_cast<Point>(number % 2 + kLinkCount);
      return probe;
    };
    mistakes.push_back(
        {std::move(cause), Deviation::Stage::kSettings, {}, std::move(change), aim, nullptr, true});
  };
  std::vector<Point> points = {Point::kFinal, Point::kRaw};
  for (const Link link : chain) {
    if (offered.has(link)) points.push_back(reference::point_after(link));
  }
  for (const Point point : points) {
    const std::string name(name_of(point));
    const std::string where = point == Point::kRaw     ? "from the raw logits"
                              : point == Point::kFinal ? "after every link"
                                                       : "just after " + name;
    add({"log-probability-point", "log-probabilities were taken " + where, name},
        editing([point](Variant& variant) {
          if (point >= Point::kRaw || variant.settings.chain.has(static_cast<Link>(point)))
            variant.settings.logprobs = point;
        }));
  }
  const auto add_base = [&](Cause cause, double (*reported)(double), double (*to_logprob)(double)) {
    add(std::move(cause), editing([=](Variant& variant) {
          variant.reported = reported;
          variant.to_logprob = to_logprob;
        }));
  };
  add_base(
      {"log-probability-base", "log-probabilities were logarithms to base 2", 2.0},
      [](double x) { return x / std::numbers::ln2; },
      [](double x) { return x * std::numbers::ln2; });
  add_base(
      {"log-probability-base", "log-probabilities were logarithms to base 10", 10.0},
      [](double x) { return x / std::numbers::ln10; },
      [](double x) { return x * std::numbers::ln10; });
  add_base(
      {"log-probability-base", "probabilities were reported in place of their logarithms", "none"},
      [](double x) { return std::exp(x); }, [](double x) { return std::log(x); });
  for (const Dtype type : {Dtype::kF16, Dtype::kBf16}) {
    const std::string name(name_of(type));
    add({"narrow-arithmetic", "log-probabilities were computed in " + type_text(type), name,
         "logprobs"},
        editing([type](Variant& variant) { variant.logprob_type = type; }));
    // The slack of an everyday probe would hide so small an error.
    mistakes.back().aim = [aim = mistakes.back().aim](std::size_t number) {
      Probe probe = aim(number);
      probe.slack = 0;
      return probe;
    };
  }
}

}  // namespace nucert::harness::diagnose
