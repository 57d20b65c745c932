#pragma once

#include "authz/authorizer.h"
#include "query/queries.h"

namespace firn::query {

class ScanCache;

// What one query has seen of the catalog.
struct Visit {
  catalog::Catalog& catalog;
  authz::Authorizer& authorizer;
  std::string hash_key;
  Resources resources;  // Of each reader.
  bool prunes;
  std::vector<SnapshotRead>& read;
  std::map<std::string, catalog::TablePtr> tables;  // By id.
  Properties pinned;                                // As in Scope.
  std::atomic<int64_t>* scanned_bytes = nullptr;    // Of the files that its scans have opened.
  ScanCache* cache = nullptr;
};

// `visit` must outlive the result.
std::shared_ptr<engine::Names> NamesIn(Visit& visit, catalog::NamespaceName space);

}  // namespace firn::query
