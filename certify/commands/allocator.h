#pragma once

#include <malloc.h>

namespace nucert::harness {

// Each long case needs some arrays of a few megabytes. By default glibc gives them back to the
// kernel every time, and faulting them in again takes a sixth of the run.
inline void keep_freed_memory() {
#ifdef M_MMAP_THRESHOLD
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

}  // namespace nucert::harness
