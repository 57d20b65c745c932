#include "pgstream/postgres_streams.h"

#include "base/log.h"
#include "base/units.h"
#include "pgstream/follower.h"
#include "pgstream/guard.h"
#include "streams/streams.h"

namespace firn::pgstream {
namespace {

constexpr const char* kFollowTask = "postgres";
constexpr std::string_view kSealPurpose = "connection of a stream";
constexpr int64_t kCheckEveryMs = 250;
constexpr int64_t kWatchEveryMs = 10 * kSecondMs;
// How long a verification may hold the stream up. It needs that only until it has caught up.
constexpr int64_t kMostLentMs = kMinuteMs;
constexpr int64_t kMuchLogBytes = kGiB;

constexpr std::string_view kScripts[] = {R"(
CREATE TABLE postgres_reports (
  stream_id TEXT NOT NULL PRIMARY KEY,
  report TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE postgres_copies (
  table_id TEXT NOT NULL,
  part BIGINT NOT NULL,  -- The number of a range of pages, or -1 for the plan.
  copy_id TEXT NOT NULL,
  lsn BIGINT NOT NULL,  -- Of the snapshot.
  row_count BIGINT NOT NULL,
  content TEXT NOT NULL,  -- A manifest of the range's files, or the plan as JSON.
  PRIMARY KEY (table_id, part)
) WITHOUT ROWID;
)"};
constexpr std::string_view kPerTable[] = {"postgres_copies"};

// It also fails once the stream has changed, which it looks at only now and then.
Wanted WhileCurrent(catalog::Catalog& catalog, const Definition& stream,
                    tasks::JobControl& control) {
  return [&, checked_ms = std::make_shared<std::atomic<int64_t>>()]() -> Status {
    FIRN_TRY(control.Advance());
    const int64_t now_ms = catalog.context.clock.ElapsedMs();
    if (now_ms < *checked_ms + kCheckEveryMs) return {};
    FIRN_TRY(catalog.context.database.Read([&](db::Session& session) {
      return stream.CheckCurrent(session).and_then(
          [&] { return control.lease.CheckHeld(session); });
    }));
    *checked_ms = now_ms;
    return {};
  };
}

// A table that was asked for by its name must be followed. Others are only left out.
Status CheckSelected(const Selection& selection, std::span<const TableLabel> all,
                     std::span<const LeftOut> left_out, bool has_any) {
  std::vector<std::string> faults;
  for (const Selection::Choice& choice : selection.choices()) {
    const std::string label = choice.schema + '.' + choice.name;
    if (!choice.IsPattern() &&
        std::ranges::none_of(all, std::bind_front(&Selection::Choice::Matches, &choice)))
      faults.push_back(fmt::format("the source has no table {} that is not a partition", label));
  }
  for (const LeftOut& each : left_out) {
    if (!has_any || std::ranges::any_of(selection.choices(), [&](const Selection::Choice& choice) {
          return choice.schema + '.' + choice.name == each.source;
        }))
      faults.push_back(fmt::format("{} cannot be followed: {}", each.source, each.reason.text));
  }
  faults.resize(std::min<size_t>(faults.size(), 10));
  return faults.empty() ? Status() : Invalid("{}", fmt::to_string(fmt::join(faults, "; and ")));
}

void AddFindings(const Definition& stream, const Report& report, const Member& member,
                 catalog::TableCondition& table) {
  const std::string& table_id = member.table_id;
  const auto add = [&](const char* kind, std::string text) {
    table.problems.emplace_back(kind, std::move(text));
  };
  // The cause may quote a value of another table.
  if (!report.error.text.empty())
    add("stream",
        fmt::format("The stream '{0}' fails; `firn stream show {0}` says why", stream.name));
  if (const auto stopped = report.stopped.find(table_id); stopped != report.stopped.end()) {
    add("stream", fmt::format("The stream '{0}' has stopped for it: {1}. `firn stream resume {0} "
                              "--tables {2}` copies it again",
                              stream.name, stopped->second, CopyNameOf(member.source)));
  } else if (stream.is_paused) {
    add("behind", fmt::format("The stream '{}' is paused", stream.name));
  } else if (report.copying.contains(table_id)) {
    add("behind", fmt::format("The stream '{}' is copying it", stream.name));
  }
  if (report.retained_bytes > std::min(kMuchLogBytes, report.spare_bytes.value_or(INT64_MAX))) {
    add("retained_log",
        fmt::format(
            "The source keeps {} of log for the stream '{}'{}. Let the stream catch up, end "
            "the source's long transactions, or remove the stream",
            FormatSize(report.retained_bytes), stream.name,
            report.spare_bytes ? fmt::format(", and gives up its slot after {} more",
                                             FormatSize(std::max<int64_t>(0, *report.spare_bytes)))
                               : ""));
  }
  table.stream_lag = report.lag_records;
  table.stream_lag_ms = report.lag_ms;
  table.retained_log_bytes = report.retained_bytes;
}

}  // namespace

PostgresStreams::PostgresStreams(catalog::Catalog& catalog, Budget& budget, const Sealer& sealer)
    : catalog_(catalog), budget_(budget), sealer_(sealer) {
  catalog.runner.Register({.name = kFollowTask,
                           .run = std::bind_front(&PostgresStreams::RunTask, this),
                           .concurrency = streams::kMaxStreams,
                           .first_retry_ms = kSecondMs / 2,
                           .most_retry_ms = 10 * kSecondMs});
}

Result<std::vector<Definition>> PostgresStreams::List(std::string_view id) const {
  return catalog_.context.database.FetchOnce(
      [&](db::Session& session) { return Definition::List(session, id); });
}

Result<std::vector<Member>> PostgresStreams::MembersOf(const Definition& stream) const {
  return catalog_.context.database.FetchOnce(
      [&](db::Session& session) { return Member::List(session, stream); });
}

Result<Setting> PostgresStreams::SettingOf(const Definition& stream, Wanted wanted) const {
  const std::optional<std::string> text = sealer_.Open(kSealPurpose, stream.sealed_settings);
  if (!text)
    return Invalid(
        "its source was stored under another master key; remove the stream with --force, "
        "and add it again");
  Properties connection = FIRN_TRY(ParseJson(*text).and_then(As<Properties>));
  Selection selection = FIRN_TRY(Selection::Parse(stream.tables));
  return Setting{catalog_,         budget_, stream, std::move(connection), std::move(selection),
                 std::move(wanted)};
}

Status PostgresStreams::Replace(const Definition& next) {
  return catalog_.queue.Write([&](db::Session& session) -> Status {
    if (FIRN_TRY(Definition::List(session, next.id)).empty())
      return NotFound("the stream '{}' has been removed", next.name);
    FIRN_TRY(next.Save(session));
    return catalog_.queue.Schedule(session, {{kFollowTask, next.id}});
  });
}

Status PostgresStreams::MakeTables(const Setting& setting, Connection& source,
                                   std::span<const SourceTable> tables) {
  FIRN_TRY(catalog_.namespaces.CreateIfMissing(setting.stream.space));
  FIRN_TRY(CreatePublication(source, setting.stream));
  const Roster roster(setting, source);
  for (const SourceTable& table : tables) FIRN_TRY(Within(table.Label(), roster.Admit(table)));
  return {};
}

Result<std::vector<Message>> PostgresStreams::Add(Definition& stream, const Properties& connection,
                                                  const Wanted& wanted) {
  FIRN_TRY(streams::CheckStreamName(stream.name));
  FIRN_TRY(catalog::CheckName(stream.space));
  stream.id = catalog_.context.ids.Uuid();
  stream.label = LabelOf(connection);
  stream.sealed_settings = sealer_.Seal(kSealPurpose, Serialize(ToJson(connection)));
  // Its task waits until the tables are there, or this server has died.
  stream.lent_until_ms = catalog_.context.clock.NowMs() + kMostLentMs;
  const Setting setting = FIRN_TRY(SettingOf(stream, wanted));
  const auto check_name = [&](db::Session& session) {
    return streams::CheckNameIsFree(session, stream.space.bucket, stream.name);
  };
  FIRN_TRY(catalog_.context.database.Read(check_name));
  Result<Connection> source = setting.Connect();
  if (!source) return Invalid("{}", source.error());
  std::vector<Message> notices = FIRN_TRY(CheckSource(setting, *source));
  const std::vector<TableLabel> all = FIRN_TRY(ListSourceTables(*source));
  std::vector<SourceTable> fit;
  const std::vector<LeftOut> left_out = FIRN_TRY(Roster(setting, *source).FindNew(all, fit));
  FIRN_TRY(CheckSelected(setting.selection, all, left_out, !fit.empty()));
  if (fit.empty()) notices.emplace_back("no table matches yet; one is followed as soon as it does");

  // Stored first, so that nothing at the source is ever without a stream that can remove it.
  FIRN_TRY(catalog_.queue.Write([&](db::Session& session) -> Status {
    FIRN_TRY(check_name(session));
    FIRN_TRY(stream.Save(session));
    return catalog_.queue.Schedule(session, {{kFollowTask, stream.id}});
  }));
  if (const Status made = MakeTables(setting, *source, fit); !made) {
    std::ignore = Remove(stream, true, [] { return Status(); });
    return Failure(made.error());
  }
  FIRN_TRY(Report{.left_out = left_out}.Save(catalog_.context.database, stream));
  stream.lent_until_ms = 0;
  FIRN_TRY(Replace(stream));
  return notices;
}

Result<Definition> PostgresStreams::Pause(Definition stream) {
  stream.is_paused = true;
  FIRN_TRY(Replace(stream));
  return stream;
}

Result<Definition> PostgresStreams::Resume(Definition stream,
                                           std::span<const std::string> table_ids,
                                           const access::Actor& actor) {
  catalog::Author author = stream.AuthorWith({});
  author.others = {actor};
  for (const Member& member : FIRN_TRY(MembersOf(stream))) {
    const bool is_named = std::ranges::contains(table_ids, member.table_id);
    // The end of a pause overwrites nothing.
    if (!is_named && (!table_ids.empty() || stream.is_paused)) continue;
    const Result<catalog::TablePtr> table = catalog_.tables.LoadById(member.table_id);
    if (Is(table, ErrorKind::kNotFound)) continue;
    const std::optional<Binding> binding = FIRN_TRY(Binding::Of(FIRN_TRY(table)->metadata));
    if (!binding || (!is_named && binding->state != Binding::State::kStopped)) continue;
    FIRN_TRY(ChangeBinding(catalog_, member.table_id, author, [&](Binding next) {
      if (!is_named && next.erasures > 0)
        return next.Stopped(
            "a new copy would bring back the erased rows that the source still has; delete them "
            "there, and name it in --tables");
      next.erasures = 0;
      return next.Copying("a user asked for that", false);
    }));
  }
  stream.is_paused = false;
  ++stream.resumes;
  FIRN_TRY(Replace(stream));
  return stream;
}

Result<std::vector<Message>> PostgresStreams::Remove(Definition stream, bool forgets_anyway,
                                                     const Wanted& wanted) {
  const Status dropped = [&] -> Status {
    Connection source = FIRN_TRY(FIRN_TRY(SettingOf(stream, wanted)).Connect());
    stream = FIRN_TRY(Pause(stream));
    FIRN_TRY(DropSlot(source, stream));
    return DropPublication(source, stream);
  }();
  if (!dropped && !forgets_anyway)
    return Invalid(
        "the stream stays, as its slot could not be dropped: {}. If the source is gone "
        "for good, pass --force",
        dropped.error());
  FIRN_TRY(catalog_.queue.Write([&](db::Session& session) -> Status {
    FIRN_TRY(stream.Forget(session));
    return catalog_.queue.Schedule(session, {{kFollowTask, stream.id}});
  }));
  if (dropped) return {};
  return std::vector{Compose(
      "the source keeps its log until you run there: SELECT pg_drop_replication_slot('{0}'); DROP "
      "PUBLICATION {0}",
      stream.SlotName())};
}

Result<PostgresStreams::Verification> PostgresStreams::Verify(
    const Definition& stream, std::span<const std::string> table_ids, const Wanted& wanted) {
  const Clock& clock = catalog_.context.clock;
  if (stream.is_paused)
    return Invalid("the stream is paused, and so behind its source; resume it first");
  Definition lent = stream;
  lent.lent_until_ms = clock.NowMs() + kMostLentMs;
  FIRN_TRY(catalog_.queue.Write([&](db::Session& session) -> Status {
    if (stream.lent_until_ms > clock.NowMs() || !stream.CheckCurrent(session))
      return Conflict("the stream is being verified or changed; try again in a moment");
    return lent.Save(session);
  }));
  // Connections keep their check, and only the catching up is bound to the loan.
  bool is_lent = true;
  const Setting setting = FIRN_TRY(SettingOf(lent, [&]() -> Status {
    if (!is_lent || clock.NowMs() < lent.lent_until_ms) return wanted();
    return Unavailable(
        "the stream did not reach the source's position within a minute; try again once "
        "it has caught up and the source's long transactions have ended");
  }));
  std::optional<Snapshot> snapshot;
  std::vector<std::tuple<Followed, catalog::TablePtr, std::shared_ptr<void>>> states;
  const Status caught = [&] -> Status {
    Connection source = FIRN_TRY(setting.Connect());
    snapshot = FIRN_TRY(Snapshot::Take(setting));
    Report unused;
    Follower follower(setting, source, unused);
    FIRN_TRY(follower.CatchUpTo(snapshot->position()));
    for (const Followed& table : follower.roster().tables()) {
      const std::string& id = table.member.table_id;
      if (table.member.was_dropped || (!table_ids.empty() && !std::ranges::contains(table_ids, id)))
        continue;
      std::shared_ptr<void> pin = catalog_.snapshot_uses.Pin(id);
      states.emplace_back(table, FIRN_TRY(catalog_.tables.LoadById(id)), std::move(pin));
    }
    return {};
  }();
  const Status returned = catalog_.queue.Write([&](db::Session& session) -> Status {
    FIRN_TRY(lent.CheckCurrent(session));
    FIRN_TRY(stream.Save(session));
    return catalog_.queue.Schedule(session, {{kFollowTask, stream.id}});
  });
  FIRN_TRY(caught);
  FIRN_TRY(returned);
  FIRN_TRY(setting.wanted());
  is_lent = false;
  Verification verification{snapshot->position()};
  for (const auto& [followed, table, pin] : states)
    verification.tables.push_back(FIRN_TRY(Compare(setting, *snapshot, followed, *table)));
  return verification;
}

Result<tasks::Next> PostgresStreams::RunTask(const tasks::Task& task, tasks::JobControl& control) {
  const std::vector<Definition> found = FIRN_TRY(List(task.id.subject));
  if (found.empty()) return {};
  const Definition& stream = found[0];
  const Clock& clock = catalog_.context.clock;
  if (stream.lent_until_ms > clock.NowMs()) return tasks::Next{stream.lent_until_ms};
  Report report = FIRN_TRY(Report::Of(catalog_.context.database, stream)).value_or(Report());
  const Status ended = Catching(ErrorKind::kInternal, [&]() -> Status {
    Setting setting = FIRN_TRY(SettingOf(stream, WhileCurrent(catalog_, stream, control)));
    setting.lease = control.lease;
    Connection source = FIRN_TRY(setting.Connect());
    Follower follower(setting, source, report);
    return stream.is_paused ? follower.Watch() : follower.Run();
  });
  if (ended) return tasks::Next{clock.NowMs() + kWatchEveryMs};
  if (!Is(ended, ErrorKind::kCancelled)) {
    if (report.error.text.empty()) report.since_ms = clock.NowMs();
    report.error = Compose("{}", ended.error());
    report.rate = 0;
    const Status saved = report.Save(catalog_.context.database, stream);
    // The cause may quote a value, and so stays out of the log.
    if (!Is(saved, ErrorKind::kCancelled))
      return Unavailable("`firn stream list` shows why the stream {} is failing", stream.name);
  }
  return tasks::Next{clock.NowMs()};
}

catalog::FeatureStorage PostgresStreams::Storage() const {
  return {.migrations = {"pgstream", kScripts}, .per_table = kPerTable};
}

Status PostgresStreams::Resume() {
  for (const Definition& stream : FIRN_TRY(List())) {
    const tasks::TaskId task{kFollowTask, stream.id};
    if (FIRN_TRY(catalog_.queue.Find(task))) continue;
    FIRN_TRY(catalog_.queue.Write(
        [&](db::Session& session) { return catalog_.queue.Schedule(session, {task}); }));
  }
  return {};
}

Status PostgresStreams::ReportHealth(const catalog::ConditionOf& condition_of) const {
  for (const Definition& stream : FIRN_TRY(List())) {
    const Report report =
        FIRN_TRY(Report::Of(catalog_.context.database, stream)).value_or(Report());
    for (const Member& member : FIRN_TRY(MembersOf(stream)))
      AddFindings(stream, report, member, condition_of(member.table_id));
  }
  return {};
}

Status PostgresStreams::OnCommit(catalog::CheckedCommit& commit) {
  return GuardCommit(catalog_.context.database, commit);
}

Status PostgresStreams::OnNamespaceDrop(db::Session& session, const catalog::NamespaceName& name,
                                        const std::string& /*id*/) {
  for (const Definition& stream : FIRN_TRY(Definition::List(session))) {
    if (stream.space == name)
      return Coded("NamespaceNotEmpty",
                   Conflict("the stream '{0}' fills {1}; run `firn stream remove {0}` first",
                            stream.name, name.ToString()));
  }
  return {};
}

Status PostgresStreams::OnRecovery(db::Session& session, bool /*was_stale*/) {
  FIRN_TRY(session.Send("DELETE FROM postgres_reports"));
  return session.Send("DELETE FROM postgres_copies");
}

// An unfinished copy has lost its files to the erasure's sweep, and its manifests quote values.
Status PostgresStreams::AfterErasure(const catalog::TableRecord& table,
                                     tasks::JobControl& /*control*/) {
  FIRN_TRY(catalog_.context.database.ExecuteFor(
      {table.id}, "DELETE FROM postgres_copies WHERE table_id = ?", {table.id}));
  return {};
}

}  // namespace firn::pgstream
