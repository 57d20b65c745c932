#pragma once

#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "maintenance/bin_pack.h"
#include "table/settings.h"

namespace firn::maintenance {

// A requested run does not wait for more files to gather.
enum class Urgency { kScheduled, kRequested };

struct CompactionPlan {
  std::vector<Bin> bins;
  // Why there is work, or why there is none.
  std::string reason;
  // What is left alone although it is small, and why.
  std::vector<std::string> skipped;
  // There is more than one commit should hold, so plan again afterwards.
  bool partial = false;
  catalog::FileCounts totals;
  int64_t partitions = 0;
  int64_t small_files = 0;
};

PackingPolicy PolicyFor(const table::Settings& settings, Urgency urgency);

// From the ledger's figures alone.
CompactionPlan PlanCompaction(const iceberg::TableMetadata& table, const PackingPolicy& policy,
                              std::span<const catalog::PartitionFigures> partitions,
                              std::vector<catalog::LiveFile> small_files);

struct PlannedTable {
  catalog::TablePtr table;
  table::Settings settings;
  CompactionPlan plan;
};

// Brings the ledger up to date, and plans for the newest version.
Result<PlannedTable> PlanTable(catalog::Catalog& catalog, const std::string& table_id,
                               Urgency urgency);

}  // namespace firn::maintenance
