#pragma once

#include <memory>

// For clang-tidy and the sanitizers. One of DuckDB's headers deletes this type before it defines it, which in
// C++23 GCC takes and Clang does not.
namespace duckdb {
struct ActiveTimer;
}

template <>
struct std::default_delete<duckdb::ActiveTimer> {
  void operator()(duckdb::ActiveTimer*) const;
};
