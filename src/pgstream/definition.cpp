#include "pgstream/definition.h"

#include "streams/streams.h"
#include "table/marks.h"

namespace firn::pgstream {
namespace {

// These are attributes whose owner is the stream's id.
constexpr std::string_view kDefinitionKind = streams::kDatabaseStreamKind;
constexpr std::string_view kProgressKind = "postgres-progress";
constexpr std::string_view kMemberKind = "postgres-member";

Result<Definition> DefinitionOf(const catalog::Attribute& stored) {
  const Json json = FIRN_TRY(ParseJson(stored.value));
  Definition stream{stored.owner_id, stored.key};
  stream.space.bucket = FIRN_TRY(Get<std::string>(json, "bucket"));
  stream.space.levels = FIRN_TRY(GetList(json, "namespace", As<std::string>));
  stream.label = FIRN_TRY(Get<std::string>(json, "source"));
  stream.sealed_settings = FIRN_TRY(Get<std::string>(json, "sealed_settings"));
  stream.tables = FIRN_TRY(Get<std::string>(json, "tables"));
  stream.interval_ms = FIRN_TRY(Get<int64_t>(json, "interval_ms"));
  stream.format_version = FIRN_TRY(Get<int32_t>(json, "format_version"));
  stream.is_paused = FIRN_TRY(Get<bool>(json, "paused"));
  stream.lent_until_ms = FIRN_TRY(Get<int64_t>(json, "lent_until_ms"));
  stream.resumes = FIRN_TRY(Get<int64_t>(json, "resumes"));
  return stream;
}

std::string ProgressText(const Progress& progress) {
  return Serialize(JsonObject{{"lsn", FormatLsn(progress.position)},
                              {"system", progress.system_id},
                              {"timeline", progress.timeline}});
}

Result<Progress> ParseProgress(std::string_view text) {
  const Json json = ParseJson(text).value_or(Json());
  if (Find(json, "lsn") == nullptr) return Progress();
  Progress progress{FIRN_TRY(Get<std::string>(json, "lsn").and_then(ParseLsn))};
  progress.system_id = FIRN_TRY(Get<std::string>(json, "system"));
  progress.timeline = FIRN_TRY(Get<int64_t>(json, "timeline"));
  return progress;
}

}  // namespace

Result<std::vector<Definition>> Definition::List(db::Session& session, std::string_view id) {
  std::vector<Definition> streams;
  for (const catalog::Attribute& stored :
       FIRN_TRY(catalog::FindAttributes(session, {kDefinitionKind, id})))
    streams.push_back(FIRN_TRY(DefinitionOf(stored)));
  return streams;
}

Status Definition::Save(db::Session& session) const {
  const JsonObject json{{"bucket", space.bucket},
                        {"namespace", ToJsonArray(space.levels)},
                        {"source", label},
                        {"sealed_settings", sealed_settings},
                        {"tables", tables},
                        {"interval_ms", interval_ms},
                        {"format_version", format_version},
                        {"paused", is_paused},
                        {"lent_until_ms", lent_until_ms},
                        {"resumes", resumes}};
  return catalog::WriteAttributes(session, id, kDefinitionKind, {{{name, Serialize(json)}}});
}

Status Definition::CheckCurrent(db::Session& session) const {
  if (std::ranges::contains(FIRN_TRY(List(session, id)), *this)) return {};
  return Cancelled("the stream has been changed, paused or removed");
}

Status Definition::Forget(db::Session& session) const {
  for (const Member& member : FIRN_TRY(Member::List(session, *this)))
    FIRN_TRY(session.Send("DELETE FROM postgres_copies WHERE table_id = ?", {member.table_id}));
  FIRN_TRY(session.Send("DELETE FROM postgres_reports WHERE stream_id = ?", {id}));
  return catalog::ForgetAttributes(session, id);
}

std::string Definition::SlotName() const {
  std::string slot = fmt::format("firn_{}_{}", name.substr(0, 30), id.substr(id.size() - 12));
  for (char& c : slot) c = std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '_';
  return slot;
}

catalog::Author Definition::AuthorWith(const tasks::Lease& lease) const {
  return {.actor = {.principal = std::string(kPrincipal), .request = name}, .lease = lease};
}

Result<std::vector<Member>> Member::List(db::Session& session, const Definition& stream) {
  std::vector<Member> members;
  for (const auto& [table_id, text] :
       FIRN_TRY(catalog::ReadAttributes(session, stream.id, kMemberKind))) {
    const Json json = FIRN_TRY(ParseJson(text));
    Member& member = members.emplace_back(table_id);
    member.source.oid = static_cast<uint32_t>(FIRN_TRY(Get<int64_t>(json, "oid")));
    member.source.schema = FIRN_TRY(Get<std::string>(json, "schema"));
    member.source.name = FIRN_TRY(Get<std::string>(json, "name"));
    member.was_dropped = FIRN_TRY(Get<bool>(json, "dropped"));
  }
  std::ranges::sort(members, {}, [](const Member& each) {
    return std::tie(each.source.schema, each.source.name);
  });
  return members;
}

Result<bool> Member::Exists(db::Database& database, std::string_view stream_id,
                            std::string_view table_id) {
  return !stream_id.empty() &&
         !FIRN_TRY(catalog::FindAttributes(database, {kMemberKind, stream_id, table_id})).empty();
}

Status Member::Save(db::Session& session, const Definition& stream) const {
  const JsonObject json{{"oid", source.oid},
                        {"schema", source.schema},
                        {"name", source.name},
                        {"dropped", was_dropped}};
  return catalog::WriteAttributes(session, stream.id, kMemberKind, {{{table_id, Serialize(json)}}});
}

Result<Progress> Progress::Of(db::Database& database, const Definition& stream) {
  return ParseProgress(
      FIRN_TRY(catalog::ReadAttributes(database, stream.id, kProgressKind))["position"]);
}

Status Progress::Save(db::Session& session, const Definition& stream) const {
  return catalog::WriteAttributes(session, stream.id, kProgressKind,
                                  {{{"position", ProgressText(*this)}}});
}

Properties::value_type PositionMark(const Definition& stream, const Progress& progress) {
  return {fmt::format("{}{}", table::kOffsetsPrefix, stream.name), ProgressText(progress)};
}

Result<Progress> MarkedIn(const Definition& stream, const iceberg::TableMetadata& table) {
  return ParseProgress(table::OffsetsOf(table, stream.name));
}

Status ChangeBinding(catalog::Catalog& catalog, const std::string& table_id,
                     const catalog::Author& author,
                     const std::function<Binding(const Binding&)>& change) {
  const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    const std::optional<Binding> binding = FIRN_TRY(Binding::Of(now.metadata()));
    if (!binding) return Conflict("the table follows no source any more");
    const std::string text = Serialize(change(*binding).ToJson());
    if (text == Serialize(binding->ToJson())) return {};
    return std::vector<iceberg::Update>{
        iceberg::SetProperties{{{std::string(table::kBindingProperty), text}}}};
  };
  FIRN_TRY(catalog.context.database.ExecuteFor(
      {table_id}, "DELETE FROM postgres_copies WHERE table_id = ?", {table_id}));
  FIRN_TRY(catalog.committer.Commit(table_id, {.build = build, .author = author}));
  return {};
}

}  // namespace firn::pgstream
