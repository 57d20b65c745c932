#include "base/memory.h"

#include <malloc.h>
#include <mimalloc.h>

#include <arrow/memory_pool.h>

namespace firn {

void ReleaseFreedMemory() {
  arrow::default_memory_pool()->ReleaseUnused();
  mi_collect(true);
  malloc_trim(0);
}

void ReleaseThreadMemory() { mi_collect(true); }

}  // namespace firn
