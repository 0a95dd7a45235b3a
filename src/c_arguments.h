// The C API's arguments as C++ values. Whatever is outside nucert.h's rules throws InvalidInput.
#pragma once

#include <array>
#include <cstddef>

#include "nucert/nucert.h"
#include "nucert/sampler.h"

namespace nucert::c {

void require(const void* pointer, const char* name, bool needed = true);
RowView to_view(nucert_row row);
Settings to_settings(nucert_options options);

void write_default_chain(nucert_chain* chain, std::size_t size);

// One of an array of chains, whose caller may have been built with a later nucert.h.
class ChainArgument {
 public:
  explicit ChainArgument(const nucert_chain* chains, std::size_t index = 0);
  ChainArgument(const ChainArgument&) = delete;
  ChainArgument& operator=(const ChainArgument&) = delete;

  const Chain& operator*() const { return chain_; }
  LogProbabilityPoint point() const { return point_; }

 private:
  std::array<Link, kDefaultLinks.size()> links_{};
  Chain chain_;
  LogProbabilityPoint point_;
};

}  // namespace nucert::c
