// One import of one table: find the source, plan, stage, copy, check, publish.

#include <algorithm>

#include "base/retry.h"
#include "catalog/files/links.h"
#include "imports/catalogs/remote_catalog.h"
#include "imports/importer.h"

namespace firn::imports {
namespace {

using catalog::TableRecord;

constexpr std::string_view kSealedFor = "import";

Result<std::string> FormatOf(const SourceAccess& access, const std::string& uri) {
  if (uri.ends_with(".json") || uri.ends_with(".json.gz")) return "iceberg";
  const auto has = [&](std::string_view folder) {
    return access.HasFiles(fmt::format("{}/{}", uri, folder));
  };
  if (FIRN_TRY(has("_delta_log"))) return "delta";
  if (FIRN_TRY(has(".hoodie"))) return "hudi";
  if (access.Open(uri + "/schema/schema-0")) return "paimon";
  const auto is_metadata = [](const auto& object) { return object.key.contains(".metadata.json"); };
  return std::ranges::any_of(FIRN_TRY(access.List(uri + "/metadata")), is_metadata) ? "iceberg"
                                                                                    : "parquet";
}

Result<std::unique_ptr<Transfer>> Plan(Job& job, std::string_view format) {
  if (format == "iceberg") return PlanIceberg(job);
  if (format == "delta") return PlanRebuild(job, FIRN_TRY(ReadDelta(job)));
  if (format == "hudi") return PlanRebuild(job, FIRN_TRY(ReadHudi(job)));
  return PlanRebuild(job, FIRN_TRY(format == "paimon" ? ReadPaimon(job) : ReadFolder(job)));
}

}  // namespace

class Importer::Run {
 public:
  Run(Importer& importer, const catalog::TableName& name, Request request, const Caller& caller)
      : importer_(importer),
        catalog_(importer.catalog_),
        database_(catalog_.context.database),
        name_(name),
        request_(std::move(request)),
        caller_(caller) {}

  Result<JsonObject> Do(RemoteCatalog* remote) {
    FIRN_TRY(catalog::CheckName(name_));
    FIRN_TRY(Authorize());
    if (!request_.dry_run) {
      lease_ = FIRN_TRY(catalog_.cluster.Await(
          {fmt::format("import {} {}", name_.space.bucket, name_.ToString())},
          [&] { return caller_.progress("waiting", 0, 0); }));
      FIRN_TRY(Authorize());
    }
    if (record_ && !record_->IsFollower()) return AlreadyThere();
    FIRN_TRY(LoadFollowSettings());
    FIRN_TRY(Locate(remote));
    Budget& budget = importer_.options_.budget;
    // A table that follows its source has only the latest changes to fetch.
    const Budget::Share share = FIRN_TRY(
        budget.Take(budget.ForLoad(record_ ? Budget::Use::kShort : Budget::Use::kRequested),
                    [&] { return caller_.progress("waiting", 0, 0); }));
    Job job{catalog_.context, catalog_.guard, request_,        source_,
            *access_,         *share,         caller_.progress};
    if (record_) FIRN_TRY(LoadLiveFiles(job));
    const std::unique_ptr<Transfer> transfer =
        FIRN_TRY(Within(request_.Label(), Plan(job, origin_.format)));
    if (transfer) {
      if (record_ && transfer->identity != origin_.identity)
        return Invalid("{} is another table by now; import it anew, under another name",
                       request_.Label());
      origin_.identity = transfer->identity;
      origin_.position = transfer->position;
      job.report["rows"] = transfer->rows;
    }
    std::string_view outcome = record_ ? "updated" : "imported";
    if (request_.dry_run) {
      outcome = "planned";
    } else {
      FIRN_TRY(transfer ? CopyAndCommit(job, *transfer)
                        : catalog_.queue.WriteFor({record_->id}, [&](db::Session& session) {
                            return NoteFollowing(session, record_->id);
                          }));
    }
    return Report(std::move(job.report), transfer ? outcome : "unchanged", job.notes);
  }

 private:
  int64_t NowMs() const { return catalog_.context.clock.NowMs(); }
  bool GoesOnFollowing() const { return !request_.cut_over && request_.follow; }

  Status Authorize() {
    const Result<TableRecord> live = catalog_.tables.Find(name_);
    record_ = Is(live, ErrorKind::kNotFound) ? std::nullopt : std::optional(FIRN_TRY(live));
    return caller_.permit(name_, record_ ? &*record_ : nullptr);
  }

  bool NamesSource() const { return !request_.source.empty() || !request_.catalog.empty(); }

  Result<JsonObject> AlreadyThere() {
    const auto origin = FIRN_TRY(OriginOf(database_, record_->id));
    if (!origin && !NamesSource()) return Invalid("{} follows no source", name_.ToString());
    if (!origin || (NamesSource() && origin->source != request_.Label()))
      return AlreadyExists("{} exists already; import under another name, or drop it",
                           name_.ToString());
    if (request_.follow) {
      return Invalid("{} takes writes of its own, so it cannot follow its source; drop it first",
                     name_.ToString());
    }
    origin_ = *origin;
    return Report({}, "unchanged",
                  {fmt::format("it was imported at {}, and does not follow its source",
                               FormatIsoTime(origin->imported_ms))});
  }

  // What a table that follows was asked for holds until it is asked for anew.
  Status LoadFollowSettings() {
    if (!record_) {
      if (!NamesSource())
        return Invalid("there is no table {}; give the source to make it from", name_.ToString());
      origin_ = {.source = request_.Label(), .in_place = request_.in_place, .imported_ms = NowMs()};
      return {};
    }
    origin_ = FIRN_TRY(OriginOf(database_, record_->id)).value_or(Origin());
    const bool is_same = !NamesSource() || request_.Label() == record_->source;
    if (!is_same) return AlreadyExists("{} follows {} already", name_.ToString(), record_->source);
    if (request_.in_place && !origin_.in_place)
      return Invalid("{} has copies of its files; drop it to import in place", name_.ToString());
    if (!request_.follow || !NamesSource()) {
      const std::optional<Request> stored = FIRN_TRY(importer_.FollowedBy(record_->id));
      if (!stored && !NamesSource())
        return Invalid("give its source again, which was {}", record_->source);
      const Request asked = std::exchange(request_, stored.value_or(request_));
      if (asked.is_trusted) request_.with = Overlaid(asked.with, request_.with);
      request_.cut_over = asked.cut_over;
      request_.dry_run = asked.dry_run;
      request_.quick |= asked.quick;
      request_.convert |= asked.convert;
      request_.format_version = std::max(request_.format_version, asked.format_version);
      if (!asked.timezone.empty()) request_.timezone = asked.timezone;
      if (!asked.types.empty()) request_.types = asked.types;
    }
    request_.follow = true;
    request_.in_place = origin_.in_place;
    return {};
  }

  static Properties Overlaid(Properties over, Properties under) {
    if (over.contains("s3.access-key-id")) under.erase("s3.session-token");
    over.merge(under);
    return over;
  }

  Status Locate(RemoteCatalog* remote) {
    source_ = {request_.format, request_.source};
    if (!request_.catalog.empty()) {
      const auto own = remote == nullptr ? FIRN_TRY(importer_.Connect(request_, caller_)) : nullptr;
      const Levels levels(request_.entry.begin(), request_.entry.end() - 1);
      source_ = FIRN_TRY((own ? *own : *remote).Locate(levels, request_.entry.back()));
      source_.uri = FIRN_TRY(storage::NormalUri(source_.uri));
    }
    access_ = FIRN_TRY(importer_.OpenSourceAccess(name_.space.bucket, request_,
                                                  Overlaid(request_.with, source_.settings)));
    FIRN_TRY(access_->Trust(source_.uri));
    if (origin_.format.empty())
      origin_.format =
          source_.format.empty() ? FIRN_TRY(FormatOf(*access_, source_.uri)) : source_.format;
    source_.format = origin_.format;
    if (origin_.format != "parquet" && !request_.types.empty())
      return Invalid("--type is for folders of Parquet files, and this is a {} table",
                     origin_.format);
    return {};
  }

  Status LoadLiveFiles(Job& job) const {
    job.table = FIRN_TRY(catalog_.tables.Load(*record_));
    job.position = origin_.position;
    if (origin_.format == "iceberg") return {};
    const table::Manifests manifests = catalog_.tables.ManifestsOf(*job.table);
    const auto list = FIRN_TRY(manifests.List(job.table->metadata.Head()));
    return manifests.ForEachLive(*list, [&](const iceberg::ManifestEntry& entry) {
      if (entry.file.content == iceberg::Content::kData)
        job.live.emplace(KeyOf(entry.file, job.table->files), entry.file);
      return Status();
    });
  }

  // An earlier try's folder has what that copied.
  Result<TableRecord> Stage() {
    for (const TableRecord& staged : FIRN_TRY(catalog_.tables.ListBucket(
             name_.space.bucket, {.prefix = name_.name}, catalog::TableState::kStaged))) {
      if (staged.name == name_ && staged.source == origin_.source) return staged;
    }
    FIRN_TRY(catalog_.namespaces.CreateIfMissing(name_.space));
    return catalog_.tables.Reserve(name_, catalog_.context.ids.Uuid(), catalog::TableState::kStaged,
                                   catalog::Kind::kTable, {.source = origin_.source});
  }

  Status Link(const std::string& table_id, const std::set<std::string>& folders) const {
    catalog::PropertyChange change;
    for (const std::string& folder : folders) change.set[folder];
    for (const std::string& folder :
         FIRN_TRY(catalog::FoldersOf(database_, table_id, catalog::kLinkKind)))
      change.set.erase(folder);
    if (change.set.empty()) return {};
    return database_.Write([&](db::Session& session) {
      return catalog::WriteAttributes(session, table_id, catalog::kLinkKind, change);
    });
  }

  Status NoteFollowing(db::Session& session, const std::string& table_id) const {
    FIRN_TRY(session.Execute("DELETE FROM follows WHERE table_id = ?", {table_id}));
    if (!GoesOnFollowing()) return {};
    FIRN_TRY(session.Execute(
        "INSERT INTO follows (table_id, request, checked_ms, error) VALUES (?, ?, ?, '')",
        {table_id, importer_.sealer_.Seal(kSealedFor, request_.Encode()), NowMs()}));
    return catalog_.queue.Schedule(session, FollowTask(table_id));
  }

  Status CopyAndCommit(Job& job, Transfer& transfer) {
    const TableRecord record = record_ ? *record_ : FIRN_TRY(Stage());
    const table::TableFiles files(catalog_.context.warehouse, record.id);
    FIRN_TRY(Link(record.id, transfer.links));
    iceberg::TableMetadata next = FIRN_TRY(transfer.Make(files));
    if (request_.in_place) next.properties[std::string(catalog::kInPlaceProperty)] = "true";
    FIRN_TRY(CheckAgainstSource(job, {files, next, catalog_.context.manifests}, transfer.rows));
    const auto snapshots = [](const iceberg::TableMetadata& table) {
      return table.last_sequence_number;
    };
    if (origin_.format != "iceberg")
      job.report["snapshots"] = snapshots(next) - (job.table ? snapshots(job.table->metadata) : 0);

    const auto replace = [&](const iceberg::TableMetadata& own,
                             int64_t version) -> Result<iceberg::TableMetadata> {
      // Its own expiry or settings may have come between.
      if (version != record.version)
        return Conflict("the table changed meanwhile; run the import again");
      next.metadata_log = own.metadata_log;
      return next;
    };
    const auto also = [&](db::Session& session) -> Status {
      FIRN_TRY(WriteOrigin(session, record.id, origin_));
      if (!GoesOnFollowing()) FIRN_TRY(catalog::ClearSource(session, record.id));
      return NoteFollowing(session, record.id);
    };
    FIRN_TRY(
        catalog_.committer.Commit(record.id, {.replace_metadata = replace,
                                              .author = {.actor = caller_.actor, .lease = *lease_},
                                              .also = also}));
    return {};
  }

  JsonObject Report(JsonObject report, std::string_view outcome,
                    const std::vector<std::string>& notes) const {
    report["name"] = name_.ToString();
    report["outcome"] = outcome;
    report["source"] = RepairUtf8(origin_.source);
    report["format"] = origin_.format;
    report["position"] = origin_.position;
    report["in_place"] = origin_.in_place;
    report["follows"] = GoesOnFollowing();
    report["notes"] = ToJsonArray(notes, RepairUtf8);
    return report;
  }

  Importer& importer_;
  catalog::Catalog& catalog_;
  db::Database& database_;
  const catalog::TableName& name_;
  Request request_;
  const Caller& caller_;

  tasks::HeldLease lease_;
  std::optional<TableRecord> record_;  // If it is live.
  Origin origin_;
  SourceTable source_;
  std::unique_ptr<SourceAccess> access_;
};

Result<JsonObject> Importer::ImportTable(const catalog::TableName& name, const Request& request,
                                         const Caller& caller, RemoteCatalog* remote) {
  // The table's own expiry may come between. What was copied stays.
  return RetryingConflicts([&] { return Run(*this, name, request, caller).Do(remote); });
}

Result<std::optional<Request>> Importer::FollowedBy(std::string_view table_id) const {
  const auto row = FIRN_TRY(catalog_.context.database.QueryOne(
      "SELECT request FROM follows WHERE table_id = ?", {table_id}));
  const auto text = row ? sealer_.Open(kSealedFor, row->Text(0)) : std::nullopt;
  if (!text) return std::nullopt;
  return FIRN_TRY(Request::Decode(*text));
}

}  // namespace firn::imports
