#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "catalog/context.h"
#include "catalog/names.h"
#include "catalog/traits.h"

namespace firn::catalog {

struct BucketRecord {
  std::string id;
  std::string name;
  int64_t created_ms = 0;
};

// Table buckets.
class Buckets {
 public:
  explicit Buckets(Context context) : context_(context) {}

  Status EnsureDefault();
  Status Create(std::string_view name, const Properties& tags, const Traits& traits = {});
  // By name or ARN; the default one if `warehouse` is empty.
  Result<BucketRecord> Find(std::string_view warehouse) const;
  Result<std::vector<BucketRecord>> List(const Page& page) const;
  // Only an empty one.
  Status Drop(const BucketRecord& bucket);

 private:
  Context context_;
};

// For use inside another transaction.
Result<BucketRecord> ReadBucket(db::Session& session, std::string_view name);

}  // namespace firn::catalog
