// A long row is asked for few random tokens, since each may cost a pass over it. Those few cannot
// prove that a nucleus was cut short, but they can make it worth asking for more.
#pragma once

#include <span>

#include "harness/model/subject.h"

namespace nucert::harness {

// Whether the tokens of a trial that passed all came from suspiciously high in the nucleus.
bool needs_second_look(const Trial& trial, std::span<const Reply> replies, const Terms& terms);

// For a short row on which a watched subject showed no draw: whether it gave one token throughout,
// where more tokens would prove that wrong.
bool may_have_skipped_its_draw(const Trial& trial, std::span<const Reply> replies,
                               const Terms& terms);

// The same question, with enough tokens to settle it. A trial of one case has no equal requests to
// compare, so that share of its budget of false alarms pays for this.
Trial enlarged(Trial trial, const Terms& terms);

}  // namespace nucert::harness
