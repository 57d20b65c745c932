#pragma once

#include <map>
#include <string>

#include "catalog/context.h"

namespace firn::insight {

inline constexpr int64_t kUsageDays = 30;

// The names of daily counts.
inline constexpr const char* kGets = "get_requests";
inline constexpr const char* kPuts = "put_requests";
inline constexpr const char* kFilesCompacted = "files_compacted";
inline constexpr const char* kFilesWritten = "files_written";
inline constexpr const char* kBytesCompacted = "bytes_compacted";
inline constexpr const char* kBytesSorted = "bytes_sorted";  // Of those.
inline constexpr const char* kBytesSwept = "bytes_swept";

// What is done with each table.
class Usage {
 public:
  using Counts = std::map<std::string, int64_t>;
  using ByTable = std::map<std::string, Counts>;

  explicit Usage(catalog::Context context) : context_(context) {}

  // Totals of what engines report about their scans and commits.
  Status Add(std::string_view table_id, const Counts& counts);
  Result<Counts> Of(std::string_view table_id) const;

  // Counts that are kept for kUsageDays.
  Status AddToday(const ByTable& counts);
  // The same for one table, inside another transaction. It only adds to rows, so it needs no lock.
  Status AddToday(db::Session& session, std::string_view table_id, const Counts& counts) const;
  Result<Counts> Recent(std::string_view table_id) const;
  Result<ByTable> RecentOfAll() const;

 private:
  int64_t Today() const { return context_.clock.NowMs() / kDayMs; }

  catalog::Context context_;
};

}  // namespace firn::insight
