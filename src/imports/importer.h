#pragma once

#include "base/budget.h"
#include "base/sealer.h"
#include "imports/job.h"

namespace firn::imports {

class RemoteCatalog;

// Whose an import is.
struct Caller {
  access::Actor actor;
  // Asked before a table is made, or one that exists (`record`) is touched.
  std::function<Status(const catalog::TableName&, const catalog::TableRecord* record)> permit;
  Progress progress;
};

// Makes tables of other formats' files, and keeps those that follow their sources in step. Safe to
// share between threads. Results are the API's JSON.
class Importer : public catalog::Feature {
 public:
  struct Options {
    Budget& budget;
    Path data_folder;
    std::string ca_file;
  };

  // The references must outlive it.
  Importer(catalog::Catalog& catalog, const Sealer& sealer, Options options);

  // What it has copied stays after a failure, and the same call goes on from there.
  Result<JsonObject> ImportTable(const catalog::TableName& name, const Request& request,
                                 const Caller& caller, RemoteCatalog* remote = nullptr);
  // Of the namespaces in `only` and below, or without any of all.
  Result<JsonObject> ImportCatalog(const std::string& bucket, const Request& request,
                                   std::span<const std::string> only, const Caller& caller);

  Result<std::unique_ptr<SourceAccess>> OpenSourceAccess(const std::string& bucket,
                                                         const Request& request,
                                                         Properties settings) const;
  Status AllowLocation(const catalog::BucketRecord& bucket, std::string_view folder);
  Status RemoveLocation(const catalog::BucketRecord& bucket, std::string_view folder);

  catalog::FeatureStorage Storage() const override;
  Result<std::vector<tasks::TaskPlan>> TasksFor(const catalog::TableRecord& table) override;
  Status ReportHealth(const catalog::ConditionOf& condition_of) const override;
  Status OnCommit(catalog::CheckedCommit& commit) override;
  Status AddHolds(const std::string& table_id, const iceberg::TableMetadata& table,
                  table::SnapshotHolds& holds) const override;

 private:
  class Run;

  Result<std::unique_ptr<RemoteCatalog>> Connect(const Request& request,
                                                 const Caller& caller) const;
  Result<JsonObject> ImportView(const catalog::TableName& name, const Request& request,
                                const Caller& caller, RemoteCatalog& remote);
  Result<std::optional<Request>> FollowedBy(std::string_view table_id) const;
  static tasks::TaskPlan FollowTask(const std::string& table_id);
  Result<tasks::Next> Follow(const std::string& table_id, tasks::JobControl& control);

  catalog::Catalog& catalog_;
  const Sealer& sealer_;
  const Options options_;
  const Home home_;
};

}  // namespace firn::imports
