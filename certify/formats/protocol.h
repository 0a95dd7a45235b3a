// The line protocol (docs/protocol.md). Lines are given and returned without their line end.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/model/overlay.h"
#include "harness/model/subject.h"

namespace nucert::harness {

inline constexpr std::string_view kDescribeRequest = R"({"op":"describe"})";
// So that a request cannot ask for more memory than the machine has.
inline constexpr std::int64_t kMostSeededTokens = 10'000'000;

// A subject may ask for each row as the base64 of its dtype's little-endian bytes.
enum class RowEncoding { kNumbers, kBinary };

std::string write_request(const Case& request, RowEncoding encoding = RowEncoding::kNumbers);
// Lines of a case file, marked so that they are judged together.
std::vector<std::string> write_trial(const Trial& trial);
// Nothing for a describe request. Throws InputError.
std::optional<Case> read_request(std::string_view line);

std::string write_reply(const Reply& reply, const Case& request);
// A line that is no reply to this request gives a reply of kind kMalformed.
Reply read_reply(std::string_view line, const Case& request);

// A description, with the level and the rest of what a report says of its terms.
std::string write_terms(const Terms& terms);
Terms read_terms(std::string_view line);

std::string write_description(const Description& description);
// Throws InputError.
Description read_description(std::string_view line);
// For a plugin, whose ops follow from its functions and need not be in the text.
Description read_description(std::string_view text, EnumSet<Op> ops);
// Throws InputError.
Description overlaid(Description description, const Overlay& overlay);

}  // namespace nucert::harness
