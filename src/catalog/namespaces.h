#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "catalog/context.h"
#include "catalog/names.h"

namespace firn::catalog {

// Table buckets and the namespaces in them.
class Namespaces {
 public:
  explicit Namespaces(Context context) : context_(context) {}

  Status EnsureDefaultBucket();
  // The name of the bucket that a name or ARN means; the default one if `warehouse` is empty.
  Result<std::string> ResolveBucket(std::string_view warehouse) const;

  // Also creates the namespaces above it that are missing.
  Status Create(const NamespaceName& name, const Properties& properties);
  Result<Properties> Load(const NamespaceName& name) const;
  // Those directly below `parent`.
  Result<std::vector<NamespaceName>> List(const NamespaceName& parent, const Page& page) const;
  // Returns the properties as they were before.
  Result<Properties> Update(const NamespaceName& name, const Properties& updates,
                            const std::vector<std::string>& removals);
  // Only an empty one.
  Status Drop(const NamespaceName& name);

 private:
  Context context_;
};

// For use inside another transaction. Fails if the namespace does not exist.
Result<Properties> ReadNamespace(db::Session& session, const NamespaceName& name);

}  // namespace firn::catalog
