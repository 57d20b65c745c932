#pragma once

#include "catalog/catalog.h"
#include "formats/shape.h"
#include "load/loaded_files.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::load {

// A table that is being loaded, and that need not exist yet. Nothing of it shows before the commit.
class Destination {
 public:
  using Change = std::function<Result<table::SnapshotChange>(const table::Manifests&)>;

  // `catalog` must outlive it.
  static Result<std::unique_ptr<Destination>> Open(catalog::Catalog& catalog,
                                                   catalog::TableName name);
  Destination(catalog::Catalog& catalog, catalog::TableName name, catalog::TablePtr table);
  // Removes what it has made that no commit has claimed.
  ~Destination();

  const catalog::TableName& name() const { return name_; }
  // The one that gets the rows.
  const std::string& branch() const { return branch_; }
  void SetBranch(std::string branch) { branch_ = std::move(branch); }
  bool is_new() const { return is_new_; }
  bool made_namespace() const { return !made_namespaces_.empty(); }
  // As it was when opened. Null for a new one, until Prepare.
  const catalog::TablePtr& table() const { return table_; }
  formats::Existing AsItIs(const formats::Options& options) const;

  // Gives it this schema, in what follows and in the commit. A new table gets a folder.
  Status Prepare(const iceberg::Schema& schema, const formats::Options& options);
  const iceberg::TableMetadata& metadata() const { return metadata_; }
  const table::Settings& settings() const { return settings_; }
  table::Manifests manifests() const { return catalog_.tables.ManifestsOf(*table_).Of(metadata_); }

  // Files to be removed unless they are committed.
  void Own(std::span<const std::string> uris) { own_.append_range(uris); }
  // For a commit whose outcome is not known.
  void Disown() { is_abandoned_ = false; }

  // `change` is called in the commit queue, with the table as it is then. The commit is a conflict
  // if its columns have changed meanwhile.
  Result<std::pair<catalog::TableName, catalog::CommitRequest>> Request(Change change,
                                                                        Properties summary);
  int64_t snapshot_id() const { return snapshot_id_; }
  int64_t snapshot_ms() const { return snapshot_ms_; }

 private:
  Status Stage(const iceberg::Schema& schema, const formats::Options& options);
  Status CheckOptions(const formats::Options& options) const;
  Status EnsureNamespace();

  catalog::Catalog& catalog_;
  const catalog::TableName name_;
  const bool is_new_;
  std::string branch_{iceberg::kMainBranch};
  catalog::TablePtr table_;
  std::shared_ptr<void> pin_;  // Keeps the files that the load reads.
  iceberg::TableMetadata metadata_;
  table::Settings settings_;
  std::vector<iceberg::Update> creation_;
  std::vector<catalog::NamespaceName> made_namespaces_;
  std::vector<std::string> own_;
  bool is_abandoned_ = true;
  int64_t snapshot_id_ = 0;
  int64_t snapshot_ms_ = 0;
};

}  // namespace firn::load
