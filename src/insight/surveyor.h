#pragma once

#include <unordered_map>

#include "insight/survey.h"

namespace firn::insight {

using Surveys = std::unordered_map<std::string, Survey>;  // By table.

// Keeps a survey of each table in the database, so that a view of all reads no table. It follows
// changes in the background, with a small share of a core. Safe to share between threads.
class Surveyor : public catalog::Feature {
 public:
  // `catalog` must outlive it.
  explicit Surveyor(catalog::Catalog& catalog);

  // A listing of a table's folder is slow, and on S3 it is paid for.
  enum class Listing { kIfRested, kNow };

  // First surveys those that have changed, as far as `patience_ms` allows. So some may be old, and
  // a new table may have none.
  Result<Surveys> Of(std::span<const catalog::TableRecord> tables, int64_t patience_ms,
                     Listing listing = Listing::kIfRested);

  catalog::FeatureStorage Storage() const override;
  Result<std::vector<tasks::TaskPlan>> TasksFor(const catalog::TableRecord& table) override;
  // Counts the job's work in the table's usage.
  Status AfterJob(db::Session& session, const tasks::Job& job) override;

 private:
  struct Entry;

  Result<tasks::Next> RunTask(const tasks::Task& task, tasks::JobControl& control);
  Result<Entry> Stored(const std::string& table_id) const;
  void Update(Entry& entry, Listing listing, const std::atomic<bool>& stop);
  Status Save(db::Session& session, const Entry& entry) const;
  const Clock& clock() const { return catalog_.context.clock; }

  catalog::Catalog& catalog_;
};

// For what changes a table's figures or advice, but not its version.
Status OutdateSurvey(tasks::Queue& queue, std::string_view table_id);

}  // namespace firn::insight
