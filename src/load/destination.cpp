#include "load/destination.h"

#include "base/log.h"
#include "iceberg/alter.h"

namespace firn::load {

using iceberg::Update;

Result<std::unique_ptr<Destination>> Destination::Open(catalog::Catalog& catalog,
                                                       catalog::TableName name) {
  FIRN_TRY(catalog::CheckName(name));
  const Result<catalog::TableRecord> record = catalog.tables.Find(name);
  catalog::TablePtr table;
  if (!Is(record, ErrorKind::kNotFound)) table = FIRN_TRY(catalog.tables.Load(FIRN_TRY(record)));
  return std::make_unique<Destination>(catalog, std::move(name), std::move(table));
}

Destination::Destination(catalog::Catalog& catalog, catalog::TableName name,
                         catalog::TablePtr table)
    : catalog_(catalog), name_(std::move(name)), is_new_(!table), table_(std::move(table)) {
  if (table_) pin_ = catalog.snapshot_uses.Pin(table_->files.table_id());
}

Destination::~Destination() {
  if (!is_abandoned_) return;
  if (table_) catalog_.guard.Discard(table_->files, own_);
  if (table_ && is_new_) {
    const Result<catalog::TableRecord> record = catalog_.tables.FindById(table_->files.table_id());
    if (!record || record->state != catalog::TableState::kStaged) return;
    LogIfFailed(
        "giving up a new table",
        catalog_.tables.Retire(*record, catalog::TableState::kPurged, catalog::IfChanged::kFail));
  }
  // One that has got a table meanwhile refuses to go.
  for (const catalog::NamespaceName& space : made_namespaces_)
    std::ignore = catalog_.namespaces.Drop(space);
}

formats::Existing Destination::AsItIs(const formats::Options& options) const {
  if (is_new_) return {.format_version = options.format_version.value_or(2)};
  const iceberg::TableMetadata& table = table_->metadata;
  return {table.CurrentSchema(), table.last_column_id, table.format_version};
}

Status Destination::EnsureNamespace() {
  const size_t before = made_namespaces_.size();
  for (auto space = name_.space;
       !space.levels.empty() && Is(catalog_.namespaces.Load(space), ErrorKind::kNotFound);
       space = space.Parent())
    made_namespaces_.push_back(space);
  if (made_namespaces_.size() == before) return {};
  const Status made = catalog_.namespaces.Create(name_.space, {});
  if (!made) made_namespaces_.resize(before);
  return Is(made, ErrorKind::kAlreadyExists) ? Status() : made;
}

Status Destination::Stage(const iceberg::Schema& schema, const formats::Options& options) {
  iceberg::TableDefinition definition{.schema = schema, .properties = options.properties};
  definition.spec = FIRN_TRY(
      Within("--partition-by", iceberg::ParseSpec({}, schema, options.partition_by.value_or(""))));
  definition.order =
      FIRN_TRY(Within("--sort-by", iceberg::ParseSortOrder(schema, options.sort_by.value_or(""))));
  if (options.format_version)
    definition.properties["format-version"] = std::to_string(*options.format_version);
  creation_ = FIRN_TRY(iceberg::UpdatesToCreate(definition));
  FIRN_TRY(EnsureNamespace());
  table_ = FIRN_TRY(catalog_.committer.StageCreate(name_, std::move(definition)));
  metadata_ = table_->metadata;
  creation_.emplace_back(iceberg::SetLocation{metadata_.location});
  return {};
}

// So that the command which made the table can be run again, but never silently means less.
Status Destination::CheckOptions(const formats::Options& options) const {
  const auto differs = [&](const Message& option) {
    return Invalid(
        "{} exists, and {} is not as it has it; leave that out, or change the table with `firn "
        "table alter`",
        name_.ToString(), option);
  };
  const iceberg::Schema& schema = metadata_.CurrentSchema();
  if (options.partition_by) {
    const auto terms = [](const iceberg::PartitionField& field) {
      return std::pair(field.source_id, field.transform);
    };
    const iceberg::PartitionSpec spec = FIRN_TRY(
        Within("--partition-by", iceberg::ParseSpec(metadata_, schema, *options.partition_by)));
    if (!std::ranges::equal(spec.fields, metadata_.FindSpec(metadata_.default_spec_id)->fields, {},
                            terms, terms))
      return differs("--partition-by");
  }
  if (options.sort_by) {
    const iceberg::SortOrder order =
        FIRN_TRY(Within("--sort-by", iceberg::ParseSortOrder(schema, *options.sort_by)));
    if (order.fields != metadata_.FindSortOrder(metadata_.default_sort_order_id)->fields)
      return differs("--sort-by");
  }
  if (options.format_version.value_or(metadata_.format_version) != metadata_.format_version)
    return differs("--format-version");
  return std::ranges::includes(metadata_.properties, options.properties) ? Status()
                                                                         : differs("--set");
}

Status Destination::Prepare(const iceberg::Schema& schema, const formats::Options& options) {
  if (is_new_) {
    FIRN_TRY(Stage(schema, options));
  } else {
    const std::vector<Update> updates =
        FIRN_TRY(iceberg::UpdatesToSetSchema(table_->metadata, schema));
    metadata_ = FIRN_TRY(
        iceberg::ApplyUpdates(table_->metadata, updates, table_->metadata.last_updated_ms));
    FIRN_TRY(CheckOptions(options));
    // So that a sweep finds the files, should the server die before the commit.
    FIRN_TRY(catalog_.changes.WriteFor({table_->files.table_id()}, [&](db::Session& session) {
      return catalog_.changes.NoteUpload(session, table_->files.table_id());
    }));
  }
  const catalog::TableRecord record = FIRN_TRY(catalog_.tables.FindById(table_->files.table_id()));
  settings_ =
      FIRN_TRY(catalog::SettingsOf(catalog_.context.database, record, metadata_.properties));
  return {};
}

Result<std::pair<catalog::TableName, catalog::CommitRequest>> Destination::Request(
    Change change, Properties summary) {
  catalog::CommitRequest request;
  if (is_new_) {
    FIRN_TRY(EnsureNamespace());
    request = {.requirements = {{iceberg::Requirement::Kind::kCreate}}, .updates = creation_};
  }
  request.build = [this, change = std::move(change), summary = std::move(summary)](
                      const table::Manifests& now) -> Result<std::vector<Update>> {
    const iceberg::TableMetadata& then = table_->metadata;
    const iceberg::TableMetadata& table = now.metadata();
    const bool evolves = metadata_.current_schema_id != then.current_schema_id;
    const bool same_columns = table.current_schema_id == then.current_schema_id &&
                              table.format_version == then.format_version &&
                              (!evolves || table.last_column_id == then.last_column_id);
    if (now.files().table_id() != table_->files.table_id() || (!is_new_ && !same_columns)) {
      return Conflict("{} was made, replaced or given other columns during the load; load again",
                      name_.ToString());
    }
    const int64_t now_ms = catalog_.context.clock.NowMs();
    std::vector<Update> updates = creation_;
    if (!is_new_) updates = FIRN_TRY(iceberg::UpdatesToSetSchema(table, metadata_.CurrentSchema()));
    const iceberg::TableMetadata next = FIRN_TRY(iceberg::ApplyUpdates(table, updates, now_ms));
    table::SnapshotChange made = FIRN_TRY(change(now.Of(next)));
    made.summary.insert_range(summary);
    made.snapshot_id = snapshot_id_ = catalog_.context.ids.PositiveInt64();
    const std::vector<Update> extension =
        FIRN_TRY(table::ExtendBranch(now.Of(next), made, catalog_.context.ids, now_ms, branch_));
    snapshot_ms_ = std::get<iceberg::AddSnapshot>(extension[0]).snapshot.timestamp_ms;
    updates.append_range(extension);
    return updates;
  };
  return std::pair(name_, std::move(request));
}

}  // namespace firn::load
