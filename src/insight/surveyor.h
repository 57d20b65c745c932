#pragma once

#include <unordered_map>

#include "base/routine.h"
#include "insight/survey.h"

namespace firn::insight {

using Surveys = std::unordered_map<std::string, Survey>;  // By table.

// Keeps a survey of each table in the database, so that a view of all reads no table. It follows
// changes in the background, with a small share of a core. Safe to share between threads.
class Surveyor {
 public:
  // `catalog` must outlive it. Unless it `works` by itself, it surveys only when it is asked.
  Surveyor(catalog::Catalog& catalog, bool works);

  // A listing of a table's folder is slow, and on S3 it is paid for.
  enum class Listing { kIfRested, kNow };

  // First surveys those that have changed, as far as `patience_ms` allows. So some may be old, and
  // a new table may have none.
  Result<Surveys> Of(std::span<const catalog::TableRecord> tables, int64_t patience_ms,
                     Listing listing = Listing::kIfRested);

 private:
  struct Entry;

  Result<int64_t> Round(const std::stop_token& stop);
  Result<Entry> Stored(const std::string& table_id) const;
  void Update(Entry& entry, Listing listing, const std::stop_token& stop);
  Status Save(std::span<const Entry> entries);
  const Clock& clock() const { return catalog_.context.clock; }

  catalog::Catalog& catalog_;
  std::optional<Routine> routine_;
  std::shared_ptr<void> listening_;
  int64_t rest_until_ms_ = 0;  // Only Round uses it.
};

}  // namespace firn::insight
