#pragma once

#include "storage/object_store.h"

namespace firn::table {

// Keeps a fault of the store, which a library would report as text that cannot be told from a
// damaged file.
class WatchedObject final : public storage::ObjectReader {
 public:
  const storage::ObjectInfo& info() const override { return inner->info(); }

  Status ReadAt(int64_t offset, std::span<char> out) const override {
    if (offset < 0 || offset > info().size - std::ssize(out)) {
      return Invalid("an offset is past its end");
    }
    Status read = inner->ReadAt(offset, out);
    if (!read) fault = read;
    return read;
  }

  std::shared_ptr<storage::ObjectReader> inner;
  mutable Status fault;
};

}  // namespace firn::table
