#pragma once

#include "authz/authorizer.h"
#include "query/name_lookup.h"
#include "query/queries.h"

namespace firn::query {

class ScanCache;

// Numbers the files that the rows' addresses refer to. Safe to share between threads.
class FileNumbers {
 public:
  int64_t Of(const std::string& uri) {
    const std::scoped_lock lock(mutex_);
    const auto [known, is_new] = numbers_.try_emplace(uri, uris_.size());
    if (is_new) uris_.push_back(uri);
    return known->second;
  }
  std::vector<std::string> Take() && { return std::move(uris_); }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, int64_t> numbers_;
  std::vector<std::string> uris_;
};

// What one query has seen of the catalog.
struct Visit {
  catalog::Catalog& catalog;
  authz::Authorizer& authorizer;
  const engine::Query& query;
  std::string hash_key;
  Resources resources;  // Of each reader.
  bool prunes;
  std::vector<SnapshotRead>& read;
  Uncommitted work;
  // By id: the version at which it reads each table that `work` lacks.
  std::map<std::string, catalog::TableRecord> versions;
  std::map<std::string, int64_t> pinned;          // As in Scope.
  std::atomic<int64_t>* scanned_bytes = nullptr;  // Of the files that its scans have opened.
  ScanCache* cache = nullptr;
  FileNumbers* addressed_files = nullptr;
};

// `visit` must outlive the result.
std::shared_ptr<engine::Names> NamesIn(Visit& visit, SearchPath path);

}  // namespace firn::query
