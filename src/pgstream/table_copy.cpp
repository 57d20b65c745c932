#include "pgstream/table_copy.h"

#include <arrow/record_batch.h>

#include "base/parallel.h"
#include "base/text.h"
#include "iceberg/alter.h"
#include "pgstream/text_rows.h"
#include "table/index/index_builder.h"
#include "table/write/table_writer.h"

namespace firn::pgstream {
namespace {

constexpr int kMostReaders = 4;  // Each takes a core of the source's.
// A range is what a crash can cost, and how long the source's DDL may have to wait.
constexpr int64_t kLeastRangeBytes = 8 * kMiB;
constexpr int64_t kMostRangeBytes = 512 * kMiB;
constexpr int64_t kRangesPerLeaf = 8;
constexpr int64_t kPlanPart = -1;

std::string PlanText(const StoredCopy& copy) {
  const auto range_json = [](const PageRange& each) {
    return JsonObject{{"leaf", each.leaf}, {"first", each.first}, {"end", each.end}};
  };
  return Serialize(JsonObject{{"binding", copy.binding.ToJson()},
                              {"schema", iceberg::ToJson(copy.binding.schema)},
                              {"spec", copy.spec_id},
                              {"ranges", ToJsonArray(copy.ranges, range_json)}});
}

Result<PageRange> PageRangeOf(const Json& json) {
  PageRange range{static_cast<uint32_t>(FIRN_TRY(Get<int64_t>(json, "leaf")))};
  range.first = FIRN_TRY(Get<int64_t>(json, "first"));
  range.end = FIRN_TRY(Get<int64_t>(json, "end"));
  return range;
}

Status SavePart(db::Session& session, const std::string& table_id, const StoredCopy& copy,
                int64_t part, Lsn position, int64_t rows, std::string_view text) {
  return session.Send("INSERT INTO postgres_copies VALUES (?, ?, ?, ?, ?, ?)",
                      {table_id, part, copy.id, static_cast<int64_t>(position), rows, text});
}

Result<std::vector<PageRange>> RangesOf(Connection& connection, const SourceTable& source) {
  std::vector<PageRange> ranges;
  for (const Leaf& leaf : source.leaves) {
    const Connection::Row sizes = FIRN_TRY(connection.QueryRow(
        "SELECT pg_relation_size($1::oid), pg_table_size($1::oid), current_setting('block_size')",
        {std::to_string(leaf.oid)}));
    const int64_t pages = ParseInt(sizes[0]).value_or(0) / ParseInt(sizes[2]).value_or(1);
    const int64_t bytes = ParseInt(sizes[1]).value_or(0);  // With its large values.
    const int64_t count = std::max<int64_t>(
        1, bytes / std::clamp(bytes / kRangesPerLeaf, kLeastRangeBytes, kMostRangeBytes));
    const int64_t step = (pages / count) + 1;
    for (int64_t first = 0; first == 0 || first < pages; first += step)
      ranges.push_back({leaf.oid, first, first + step < pages ? first + step : 0});
  }
  return ranges;
}

// A snapshot does not hold against DDL, which would show it no rows, or another column's.
Status LockUnchanged(Connection& connection, const std::string& rows, const Leaf& leaf,
                     const SourceTable& source, const Binding& binding) {
  const Failure overtaken = Coded(kOvertaken, Conflict("the source's table has been altered"));
  const auto locked = connection.Query(rows + " LIMIT 0");
  if (Is(locked, ErrorKind::kInvalid)) return overtaken;
  FIRN_TRY(locked);
  std::vector<int32_t> numbers;
  for (const BoundColumn& column : binding.columns) {
    if (column.field_id != 0) numbers.push_back(column.number);
  }
  if (numbers != connection.column_numbers()) return overtaken;
  const Connection::Row now = FIRN_TRY(connection.QueryRow(
      "SELECT pg_relation_filenode($1::oid) = $2::oid AND $3::regclass = $4::oid AND "
      "coalesce(pg_partition_root($1::oid), $1::oid::regclass) = $4::oid",
      {std::to_string(leaf.oid), std::to_string(leaf.file), source.SqlName(),
       std::to_string(source.oid)}));
  return now[0] == "t" ? Status() : overtaken;
}

}  // namespace

Status ReadSourceRows(Connection& connection, const Snapshot& snapshot, const SourceTable& source,
                      const Binding& binding, const PageRange& range, const table::BatchSink& sink,
                      const std::function<void(int32_t field_id)>& on_misfit) {
  const auto quoted = [](const iceberg::Field& field) { return Enclosed(field.name, '"'); };
  const std::string columns = fmt::format(
      "SELECT {}", fmt::join(std::views::transform(binding.schema.fields, quoted), ", "));
  const Leaf& leaf = *std::ranges::find(source.leaves, range.leaf, &Leaf::oid);
  const std::string whole =
      fmt::format("{} FROM {}{}", columns, source.is_partitioned ? "" : "ONLY ", source.SqlName());
  FIRN_TRY(snapshot.Enter(connection));
  FIRN_TRY(LockUnchanged(connection, whole, leaf, source, binding));
  std::string query =
      source.is_partitioned ? fmt::format("{} FROM ONLY {}", columns, leaf.sql_name) : whole;
  if (range.first > 0 || range.end > 0)
    query += fmt::format(" WHERE ctid >= '({},0)' AND ctid < '({},0)'", range.first,
                         range.end > 0 ? range.end : UINT32_MAX);
  FIRN_TRY(
      connection.Query(fmt::format("SET LOCAL enable_seqscan = off; COPY ({}) TO STDOUT", query)));

  TextRows rows = FIRN_TRY(TextRows::Make(binding.schema));
  const std::function<Status(std::string_view)> take = [&](std::string_view line) -> Status {
    if (Status added = rows.AddCopied(line); !added) {
      if (added.error().code == kDoesNotFit) on_misfit(rows.faulty_field());
      return added;
    }
    return rows.IsFull() ? rows.Take().and_then(sink) : Status();
  };
  for (auto read = Connection::Read::kTaken; read != Connection::Read::kEnded;) {
    read = FIRN_TRY(connection.ReadCopy(take));
    if (read == Connection::Read::kNothingYet) FIRN_TRY(connection.AwaitInput());
  }
  FIRN_TRY(connection.Query("COMMIT"));
  return rows.rows() > 0 ? rows.Take().and_then(sink) : Status();
}

Result<std::optional<StoredCopy>> StoredCopy::Of(db::Database& database,
                                                 const std::string& table_id) {
  const std::vector<db::Row> rows = FIRN_TRY(database.Query(
      "SELECT part, copy_id, lsn, row_count, content FROM postgres_copies WHERE table_id = ? "
      "ORDER BY part",
      {table_id}));
  if (rows.empty() || rows[0].Int(0) != kPlanPart) return std::nullopt;
  const Json plan = FIRN_TRY(ParseJson(rows[0].Text(4)));
  StoredCopy copy{rows[0].Text(1)};
  copy.binding =
      FIRN_TRY(Binding::FromJson(*FIRN_TRY(firn::Member(plan, "binding")),
                                 FIRN_TRY(Get(plan, "schema", iceberg::SchemaFromJson))));
  copy.ranges = FIRN_TRY(GetList(plan, "ranges", PageRangeOf));
  copy.spec_id = FIRN_TRY(Get<int32_t>(plan, "spec"));
  copy.first = copy.last = rows[0].Int(2);
  for (const db::Row& row : std::views::drop(rows, 1)) {
    copy.last = std::max<Lsn>(copy.last, row.Int(2));
    copy.rows += row.Int(3);
    copy.manifests[row.Int(0)] = row.Text(4);
  }
  return copy;
}

Result<std::vector<iceberg::DataFile>> StoredCopy::Files(
    const iceberg::TableMetadata& table) const {
  const iceberg::PartitionSpec* spec = table.FindSpec(spec_id);
  if (spec == nullptr) return Coded(kOvertaken, Conflict("the table's partitioning has changed"));
  std::vector<iceberg::DataFile> files;
  for (const std::string& manifest : std::views::values(manifests)) {
    for (iceberg::ManifestEntry& entry :
         FIRN_TRY(iceberg::DecodeManifest(manifest, {.spec_id = spec_id}, *spec)))
      files.push_back(std::move(entry.file));
  }
  return files;
}

struct Copier::Job {
  Member member;
  SourceTable source;
  StoredCopy copy;
  catalog::TablePtr table;
  iceberg::TableMetadata metadata;  // With the copy's columns.
  table::Settings settings;
  std::atomic<int64_t> rows_under_way = 0;
  std::atomic<int32_t> misfit_field = 0;
  std::atomic<bool> is_given_up = false;
};

Copier::Copier(const Setting& setting, std::vector<Member> members) : setting_(setting) {
  setting_.wanted = [this, wanted = setting.wanted] {
    return is_stopping_ ? Cancelled("the copy is no longer needed") : wanted();
  };
  for (Member& member : members) jobs_.emplace_back().member = std::move(member);
  outcome_ = std::async(std::launch::async,
                        [this] { return Catching(ErrorKind::kInternal, [&] { return Run(); }); });
}

Copier::~Copier() {
  is_stopping_ = true;
  if (outcome_.valid()) outcome_.wait();
}

bool Copier::Has(const std::string& table_id) const {
  return std::ranges::any_of(jobs_,
                             [&](const Job& job) { return job.member.table_id == table_id; });
}

bool Copier::HasEnded() const {
  return outcome_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

int64_t Copier::RowsUnderWay(const std::string& table_id) const {
  for (const Job& job : jobs_) {
    if (job.member.table_id == table_id) return job.rows_under_way;
  }
  return 0;
}

Status Copier::Run() {
  Snapshot snapshot = FIRN_TRY(Snapshot::Take(setting_));
  has_snapshot_ = true;
  std::vector<uint32_t> oids;
  for (const Job& job : jobs_) oids.push_back(job.member.source.oid);
  SourceTables sources =
      FIRN_TRY(DescribeSourceTables(snapshot.connection(), oids, setting_.stream.SlotName()));
  std::vector<std::pair<Job*, size_t>> ranges;
  for (Job& job : jobs_) {
    // The next look at the source finds out what has become of it.
    if (sources[job.member.source.oid].publication.empty()) continue;
    job.source = sources[job.member.source.oid];
    FIRN_TRY(Settle(job, Plan(job, snapshot)));
    for (size_t range = 0; !job.is_given_up && range < job.copy.ranges.size(); ++range) {
      if (!job.copy.manifests.contains(range)) ranges.emplace_back(&job, range);
    }
  }
  std::atomic<size_t> next = 0;
  const int readers = std::clamp(setting_.budget.all().threads, 2, kMostReaders);
  return ParallelFor(std::min<size_t>(readers, ranges.size()), readers, [&](size_t) -> Status {
    std::optional<Connection> connection;
    for (size_t i = next++; i < ranges.size(); i = next++) {
      Job& job = *ranges[i].first;
      if (job.is_given_up) continue;
      if (!connection) connection = FIRN_TRY(setting_.Connect());
      const Status copied = CopyRange(job, snapshot, ranges[i].second, *connection);
      if (!copied) connection.reset();
      if (const Status settled = Settle(job, copied); !settled) {
        next = ranges.size();
        return settled;
      }
    }
    return {};
  });
}

// A failure that is the table's own leaves the others to go on.
Status Copier::Settle(Job& job, const Status& outcome) const {
  if (outcome) return {};
  const Error& error = outcome.error();
  const bool stops = Is(outcome, ErrorKind::kInvalid) || Is(outcome, ErrorKind::kForbidden) ||
                     Is(outcome, ErrorKind::kTooLarge);
  const bool is_overtaken = error.code == kOvertaken || Is(outcome, ErrorKind::kNotFound);
  if (!stops && !is_overtaken) return outcome;
  if (job.is_given_up.exchange(true) || is_overtaken) return {};
  return ChangeBinding(setting_.catalog, job.member.table_id, setting_.author(), [&](Binding next) {
    if (error.code != kDoesNotFit) return next.Stopped(error.message);
    next.as_text.insert(job.copy.binding.schema.NameOf(job.misfit_field));
    // Nothing rests on the type of a table that has had no rows yet.
    const bool is_first = job.table->metadata.Head() == nullptr;
    return is_first ? next : next.Stopped(error.message + "; a new copy makes it text");
  });
}

Status Copier::Plan(Job& job, Snapshot& snapshot) {
  catalog::Catalog& catalog = setting_.catalog;
  const std::string& id = job.member.table_id;
  job.table = FIRN_TRY(catalog.tables.LoadById(id));
  const iceberg::TableMetadata& table = job.table->metadata;
  const std::optional<Binding> binding = FIRN_TRY(Binding::Of(table));
  if (!binding || binding->state != Binding::State::kCopying)
    return Coded(kOvertaken, Conflict("the table is not to be copied any more"));
  StoredCopy fresh{.id = catalog.context.ids.Uuid(), .spec_id = table.default_spec_id};
  fresh.binding = FIRN_TRY(
      Rebind(*binding, job.source, setting_.ColumnsOf(job.member.source), table.last_column_id));
  job.metadata = FIRN_TRY(iceberg::ApplyUpdates(
      table, FIRN_TRY(iceberg::UpdatesToSetSchema(table, fresh.binding.schema)),
      table.last_updated_ms));
  job.settings = FIRN_TRY(catalog::SettingsOf(
      setting_.database(), FIRN_TRY(catalog.tables.FindById(id)), table.properties));
  table::UseKey(catalog.tables.ManifestsOf(*job.table).Of(job.metadata), {fresh.binding.Key()});

  const std::optional<StoredCopy> begun = FIRN_TRY(StoredCopy::Of(setting_.database(), id));
  const bool resumes = begun && !begun->manifests.empty() && begun->spec_id == fresh.spec_id &&
                       begun->binding.ToJson() == fresh.binding.ToJson() &&
                       begun->binding.schema.fields == fresh.binding.schema.fields;
  if (!resumes) {
    // Measuring takes the table's lock, which the snapshot's own connection would keep.
    Connection measuring = FIRN_TRY(setting_.Connect());
    fresh.ranges = FIRN_TRY(RangesOf(measuring, job.source));
  }
  job.copy = resumes ? *begun : fresh;
  return catalog.changes.WriteFor({id}, [&](db::Session& session) -> Status {
    FIRN_TRY(setting_.stream.CheckCurrent(session));
    FIRN_TRY(setting_.lease.CheckHeld(session));
    // So that a sweep finds the files, should they never be committed.
    FIRN_TRY(catalog.changes.NoteUpload(session, id));
    if (resumes) return {};
    FIRN_TRY(session.Send("DELETE FROM postgres_copies WHERE table_id = ?", {id}));
    return SavePart(session, id, fresh, kPlanPart, snapshot.position(), 0, PlanText(fresh));
  });
}

Status Copier::CopyRange(Job& job, const Snapshot& snapshot, size_t range, Connection& connection) {
  Budget& budget = setting_.budget;
  const Budget::Share share =
      FIRN_TRY(budget.Take(budget.ForLoad(Budget::Use::kRequested), setting_.wanted));
  const iceberg::Schema& schema = job.metadata.CurrentSchema();
  table::TableWriter writer({job.table->files,
                             job.metadata,
                             schema,
                             job.settings,
                             setting_.catalog.context.ids,
                             {1, share->memory, share->scratch},
                             [&](int64_t) { return setting_.wanted(); }});
  int64_t rows = 0;
  const auto take = [&](const table::Batch& batch) {
    rows += batch->num_rows();
    job.rows_under_way += batch->num_rows();
    return writer.Write(batch);
  };
  FIRN_TRY(ReadSourceRows(connection, snapshot, job.source, job.copy.binding,
                          job.copy.ranges[range], take,
                          [&](int32_t field_id) { job.misfit_field = field_id; }));
  FIRN_TRY(writer.Finish());
  std::vector<iceberg::ManifestEntry> entries;
  for (iceberg::DataFile& file : writer.Written())
    entries.push_back({.snapshot_id = 0, .file = std::move(file)});
  const std::string manifest = FIRN_TRY(iceberg::EncodeManifest(
      entries, schema, FIRN_TRY(job.metadata.BindSpec(job.copy.spec_id)), 2));
  const std::string& id = job.member.table_id;
  job.rows_under_way -= rows;
  return setting_.database().WriteFor({id}, [&](db::Session& session) -> Status {
    FIRN_TRY(setting_.lease.CheckHeld(session));
    if (!FIRN_TRY(session.QueryOne(
            "SELECT 1 FROM postgres_copies WHERE table_id = ? AND copy_id = ?", {id, job.copy.id})))
      return Coded(kOvertaken, Conflict("the copy has been given up"));
    return SavePart(session, id, job.copy, static_cast<int64_t>(range), snapshot.position(), rows,
                    manifest);
  });
}

}  // namespace firn::pgstream
