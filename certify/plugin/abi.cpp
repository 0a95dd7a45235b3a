#include "certify/plugin/abi.h"

#include "harness/model/native_row.h"

namespace nucert::harness {

InputMemory::Rows place_rows(std::span<const Case> requests, InputMemory& memory) {
  const Case& first = requests.front();
  return memory.place(requests.size(), first.rows.front().size() * byte_width(first.dtype),
                      [&](std::size_t row, std::byte* out) {
                        write_native(requests[row].rows.front(), first.dtype, out);
                      });
}

PlacedSteps place_steps(const Case& loop, InputMemory& memory) {
  PlacedSteps steps;
  for (const Values& row : loop.rows) {
    const auto fill = [&](std::size_t, std::byte* out) { write_native(row, loop.dtype, out); };
    steps.rows.push_back(memory.place(1, row.size() * byte_width(loop.dtype), fill).data);
    steps.lengths.push_back(row.size());
  }
  return steps;
}

const double* place_draws(std::span<const Case> requests, InputMemory& memory) {
  const std::size_t row_bytes = requests.front().draws.size() * sizeof(double);
  const auto fill = [&](std::size_t, std::byte* out) {
    for (std::size_t row = 0; row < requests.size(); ++row)
      write_native(requests[row].draws, Dtype::kF64, out + row * row_bytes);
  };
  return reinterpret_cast<const double*>(memory.place(1, requests.size() * row_bytes, fill).data);
}

Reply reply_with(std::int32_t status, std::vector<Id> tokens) {
  if (status == NUCERT_ANSWERED) return Reply::answer(std::move(tokens));
  if (status == NUCERT_UNSUPPORTED)
    return Reply::failure(Reply::Kind::kUnsupported, "NUCERT_UNSUPPORTED");
  return Reply::failure(Reply::Kind::kError, status == NUCERT_REFUSED
                                                 ? "NUCERT_REFUSED"
                                                 : "status " + std::to_string(status));
}

}  // namespace nucert::harness
