#include "certify/reports/charts.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "certify/reports/wording.h"
#include "harness/judge/step_judge.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// The plot area inside a 720 by 260 picture.
constexpr double kLeft = 56;
constexpr double kWidth = 648;
constexpr double kTop = 34;
constexpr double kHeight = 180;

// Both take a share of the plot area, from the bottom left.
double x_at(double share) { return kLeft + share * kWidth; }
double y_at(double share) { return kTop + (1 - share) * kHeight; }

std::string label(double x, double y, std::string_view anchor, const std::string& text,
                  std::string_view kind = "") {
  return fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", kind,
                     x, y, anchor, text);
}

std::string line(std::string_view kind, double x1, double y1, double x2, double y2) {
  return fmt::format(R"(<line class="{}" x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)", kind,
                     x1, y1, x2, y2);
}

std::string grid_line(double share, const std::string& text) {
  return line("grid", x_at(0), y_at(share), x_at(1), y_at(share)) +
         label(kLeft - 6, y_at(share) + 4, "end", text);
}

std::string figure(const std::string& body, const std::string& x_title,
                   const std::string& caption) {
  return fmt::format(
      R"(<figure><svg viewBox="0 0 720 260" role="img" aria-label="{0}">{1}{2}</svg><figcaption>{0}</figcaption></figure>)",
      caption, body, label(x_at(0.5), 254, "middle", x_title));
}

std::string marker(std::string_view kind, double share, double height, const std::string& text) {
  const bool flip = share > 0.6;
  return line(kind, x_at(share), height - 10, x_at(share), y_at(0)) +
         label(x_at(share) + (flip ? -5 : 5), height, flip ? "end" : "start", text, kind);
}

}  // namespace

std::string error_chart(const Ledger& ledger) {
  if (ledger.worst_error() == 0)
    return "<p>No answer needed any shift of top_p or a draw, at any vocabulary size.</p>";
  constexpr double kDecades = 18;
  std::size_t last = 1;
  for (std::size_t power = 0; power < kLengthClasses; ++power)
    last = ledger.error_by_length.at(power) >= 0 ? std::max(power, last) : last;
  std::string body = grid_line(0, "0");
  for (int decade = 3; decade <= kDecades; decade += 3)
    body += grid_line(decade / kDecades,
                      decade == kDecades ? "1" : fmt::format("1e{}", decade - kDecades));
  for (std::size_t power = 0; power <= last; ++power) {
    const double x = x_at((static_cast<double>(power) + 0.5) / static_cast<double>(last + 1));
    const double error = ledger.error_by_length.at(power);
    if (power % 2 == 0)
      body += label(x, y_at(0) + 16, "middle", grouped(std::uint64_t{1} << power));
    if (error < 0) continue;
    const double share = error > 0 ? std::clamp(1 + std::log10(error) / kDecades, 0.0, 1.0) : 0;
    body += fmt::format(
        R"(<circle class="dot" cx="{:.1f}" cy="{:.1f}" r="4"><title>{}</title></circle>)", x,
        y_at(share), rounded_text(error));
  }
  return figure(body, "tokens in the row, up to",
                "The largest shift of top_p or a draw that an answer needed, by vocabulary size.");
}

std::string ranking_chart(const Finding& finding, const Terms& terms) {
  const Failure& failure = finding.failure;
  const Case& failed = finding.counterexample.at(failure.case_index);
  if (!failed.is_for_sampler()) return "";
  const Case& request = failed.members()[std::min(failure.row_index, failed.members().size() - 1)];
  const std::size_t step = request.generates() ? failure.row_index : 0;
  if (step >= request.rows.size() || reference::refusal(request.settings) ||
      reference::refusal(request.rows[step], request.settings.input))
    return "";
  const StepJudge judge(request.rows[step], request.settings, request.dtype, terms);
  const Reading& reading = judge.readings().front();
  const Sizes allowed = reading.sizes();
  const std::size_t shown =
      std::min(judge.row().size(),
               std::max<std::size_t>(std::max(allowed.most, failure.answer_depth) * 5 / 4 + 1, 8));
  const auto share_at = [&](double places) { return places / static_cast<double>(shown); };
  // A token that an earlier cut or greedy decoding took out has no probability left.
  const auto cumulative = [&](std::size_t size) {
    return static_cast<double>(reading.cumulative(std::min(size, reading.basis().measured)));
  };

  std::string body = grid_line(0, "0") + grid_line(0.5, "0.5") + grid_line(1, "1");
  std::string curve = fmt::format("{:.1f},{:.1f}", x_at(0), y_at(0));
  const std::size_t stride = shown / 200 + 1;
  for (std::size_t place = 0; place < shown; place += stride) {
    const std::size_t end = std::min(place + stride, shown);
    const double left = x_at(share_at(static_cast<double>(place)));
    const double right = x_at(share_at(static_cast<double>(end)));
    const double probability = cumulative(place + 1) - cumulative(place);
    body +=
        fmt::format(R"(<rect class="bar" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)",
                    left + 0.15 * (right - left), y_at(probability), 0.7 * (right - left),
                    probability * kHeight);
    curve += fmt::format(" {:.1f},{:.1f}", right, y_at(cumulative(end)));
    if (shown <= 24)
      body += label((left + right) / 2, y_at(0) + 16, "middle",
                    std::to_string(judge.row().ranking[place]));
  }
  body += fmt::format(R"(<polyline class="curve" points="{}"/>)", curve);
  const double top_p = request.settings.top_p;
  body += line("threshold", x_at(0), y_at(top_p), x_at(1), y_at(top_p)) +
          label(x_at(0) + 4, y_at(top_p) + (top_p > 0.9 ? 14 : -5), "start",
                "top_p " + rounded_text(top_p, top_p < 0.999 ? 7 : 9));
  if (allowed.most > allowed.least)
    body += marker("allowed", share_at(static_cast<double>(allowed.least)), 12, "");
  body += marker(
      "allowed", share_at(static_cast<double>(allowed.most)), 12,
      "allowed cut: " + (allowed.most > allowed.least ? grouped(allowed.least) + " to " : "") +
          grouped(allowed.most));
  if (failure.answer_depth > 0) {
    body += marker("subject", share_at(static_cast<double>(failure.answer_depth)), 27,
                   (request.op == Op::kNucleus ? "subject&#39;s cut: " : "subject drew rank ") +
                       grouped(failure.answer_depth));
  }
  return figure(body,
                shown <= 24 ? "token IDs, in rank order"
                            : fmt::format("the first {} tokens, in rank order", grouped(shown)),
                "Ranked probabilities (bars) and their running total (line).");
}

}  // namespace nucert::harness
