#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "catalog/context.h"
#include "catalog/names.h"
#include "catalog/table_changes.h"

namespace firn::catalog {

struct NamespaceRecord {
  std::string id;
  NamespaceName name;
  Properties properties;
  int64_t created_ms = 0;
};

class Namespaces {
 public:
  Namespaces(Context context, TableChanges& changes) : context_(context), changes_(changes) {}

  // Also creates the namespaces above it that are missing.
  Status Create(const NamespaceName& name, const Properties& properties);
  // False if it was there already.
  Result<bool> CreateIfMissing(const NamespaceName& name);
  Result<NamespaceRecord> Load(const NamespaceName& name) const;
  Result<NamespaceRecord> FindById(std::string_view id) const;
  // Those directly below `parent`.
  Result<std::vector<NamespaceRecord>> List(const NamespaceName& parent, const Page& page) const;
  // At every depth, each before those in it.
  Result<std::vector<NamespaceRecord>> ListAll(const std::string& bucket) const;
  // Returns the properties as they were before.
  Result<Properties> Update(const NamespaceName& name, const Properties& updates,
                            const std::vector<std::string>& removals);
  // Only an empty one.
  Status Drop(const NamespaceName& name);

  // The same three as part of another transaction, a TableChanges::Write.
  Status Create(db::Session& session, const NamespaceName& name, const Properties& properties);
  Result<Properties> Update(db::Session& session, const NamespaceName& name,
                            const Properties& updates, const std::vector<std::string>& removals);
  Status Drop(db::Session& session, const NamespaceName& name);

 private:
  Context context_;
  TableChanges& changes_;
};

// For use inside another transaction. Fails if the namespace does not exist.
Result<NamespaceRecord> ReadNamespace(db::Session& session, const NamespaceName& name);

}  // namespace firn::catalog
