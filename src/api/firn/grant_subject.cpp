#include "api/firn/grant_subject.h"

#include "api/firn/views.h"
#include "api/firn/volumes.h"
#include "wire/table_ref.h"

namespace firn::api::own {
namespace {

using Scope = access::Target::Scope;

Result<Subject> OfTable(const Call& call, const std::string& text, access::Actions actions) {
  wire::TableRef ref = FIRN_TRY(wire::TableRef::Parse(text));
  const catalog::TableName name{{call.space().bucket, std::move(ref.levels)}, std::move(ref.name)};
  const bool is_view = call.catalog().tables.Find(name, catalog::Kind::kView).has_value();
  const catalog::TableRecord table = FIRN_TRY(
      call.authorizer.Find(actions, name, is_view ? catalog::Kind::kView : catalog::Kind::kTable));
  return Subject{{Scope::kTable, table.id}, name.space, table};
}

}  // namespace

Result<Subject> Subject::Of(const Call& call, const Json& options, access::Actions on_table,
                            access::Actions on_space) {
  const auto table = FIRN_TRY(GetOptional<std::string>(options, "table"));
  const auto space = FIRN_TRY(GetOptional<std::string>(options, "namespace"));
  const auto tag = FIRN_TRY(GetOptional<std::string>(options, "tag"));
  const auto scope = FIRN_TRY(GetOptional<std::string>(options, "scope"));
  const auto volume = FIRN_TRY(GetOptional<std::string>(options, "volume"));
  if (table.has_value() + space.has_value() + tag.has_value() + scope.has_value() +
          volume.has_value() !=
      1)
    return Invalid(
        "name one of a table, a namespace, a tag, a volume, the bucket, the audit log or all");
  if (volume) {
    // Whoever asks about their own access need only be able to read it.
    const access::Actions needed = on_table.first().level == access::Level::kRead
                                       ? "firn:GetVolume"
                                       : access::Actions(on_table.first());
    const volume::Volume found = FIRN_TRY(PermitVolume(call, needed, *volume));
    return Subject{{Scope::kVolume, found.id}, {call.space().bucket}, std::nullopt, found.name};
  }
  if (table == "system.audit" &&
      !call.catalog().tables.Find({{call.space().bucket, {"system"}}, "audit"}))
    return Invalid("the audit log is no table; write --audit in its place");
  if (table) return OfTable(call, *table, on_table);
  if (scope == "all" || scope == "audit") {
    FIRN_TRY(call.authorizer.Permit(access::Actions(on_space.first())));
    return Subject{{scope == "all" ? Scope::kAll : Scope::kAudit}};
  }
  if (scope && scope != "bucket") return Invalid("scope must be bucket, audit or all");
  if (tag && (tag->empty() || tag->starts_with('=')))
    return Invalid("write a tag as KEY=VALUE, or as KEY for any value");

  Subject subject{{tag ? Scope::kTag : Scope::kBucket, "", tag.value_or("")},
                  {call.space().bucket}};
  if (space) subject.space.levels = FIRN_TRY(wire::ParseNamespace(*space));
  FIRN_TRY(call.authorizer.Permit(on_space, subject.space));
  if (space) {
    subject.target = {Scope::kNamespace};
    subject.target.id = FIRN_TRY(call.catalog().namespaces.Load(subject.space)).id;
  } else {
    subject.target.id = FIRN_TRY(call.catalog().buckets.Find(subject.space.bucket)).id;
  }
  return subject;
}

Result<std::optional<Subject>> Subject::Of(const Call& call, const access::Target& target) {
  Subject subject{target, {call.space().bucket}};
  if (target.scope == Scope::kTable) {
    subject.table = FIRN_TRY(call.catalog().tables.FindById(target.id));
    subject.space = subject.table->name.space;
    if (subject.table->state != catalog::TableState::kLive) return std::nullopt;
  } else if (target.scope == Scope::kNamespace) {
    const Result<catalog::NamespaceRecord> found = call.catalog().namespaces.FindById(target.id);
    if (Is(found, ErrorKind::kNotFound)) return std::nullopt;
    subject.space = FIRN_TRY(found).name;
  } else if (target.scope == Scope::kVolume) {
    const auto found = volume::FindVolume(call.database(), target.id);
    if (Is(found, ErrorKind::kNotFound)) return std::nullopt;
    subject.volume = FIRN_TRY(found).name;
  } else if (subject.IsInBucket()) {
    const auto buckets = FIRN_TRY(call.catalog().buckets.List({}));
    const auto found = std::ranges::find(buckets, target.id, &catalog::BucketRecord::id);
    if (found == buckets.end()) return std::nullopt;
    subject.space.bucket = found->name;
  }
  return subject;
}

Result<access::Resource> Subject::Resolve(authz::VisibleCatalog& view) const {
  using Kind = access::Resource::Kind;
  if (!volume.empty()) return access::VolumeResource(volume, target.id);
  if (IsInBucket()) return table ? view.Resolve(*table) : view.Resolve(space);
  return access::Resource{target.scope == Scope::kAudit ? Kind::kAuditLog : Kind::kServer};
}

Result<catalog::TablePtr> Subject::Load(const Call& call) const {
  if (!table || table->kind != catalog::Kind::kTable || table->metadata_path.empty())
    return nullptr;
  return call.catalog().tables.Load(*table);
}

std::string Subject::Name() const {
  if (!volume.empty()) return volume;
  if (table) return wire::TableRef{space.levels, table->name.name}.ToString();
  if (target.scope == Scope::kNamespace)
    return wire::TableRef{space.Parent().levels, space.levels.back()}.ToString();
  return target.scope == Scope::kBucket ? space.bucket : target.tag;
}

Result<JsonObject> GrantJson(const Call& call, const access::Grant& grant, const Subject& subject,
                             bool is_admin) {
  const catalog::TablePtr table =
      grant.limits.empty() ? nullptr : subject.Load(call).value_or(nullptr);
  authz::WrittenLimits limits =
      authz::Spell(grant.limits, table ? &table->metadata.CurrentSchema() : nullptr);
  if (!is_admin) limits = {};
  return JsonObject{{"principal", grant.account_name},
                    {"level", NameOf(grant.level)},
                    {"scope", NameOf(grant.target.scope)},
                    {"bucket", subject.IsInBucket() ? Json(subject.space.bucket) : Json()},
                    {"on", subject.Name()},
                    {"limited", !grant.limits.empty()},
                    {"rows", OrNull(limits.rows)},
                    {"columns", ToJsonArray(limits.columns)},
                    {"masks", ToJsonArray(limits.masks)},
                    {"granted_at", FormatIsoTime(grant.created_ms)},
                    {"granted_by", grant.created_by}};
}

Result<access::Rights> RightsOf(const Call& call, const access::Account& account,
                                std::vector<std::string> groups) {
  if (account.IsGroup()) groups.push_back(account.name);
  return authz::VisibleCatalog::RightsOf(call.catalog(), {.name = account.name,
                                                          .id = account.IsGroup() ? "" : account.id,
                                                          .claimed_groups = std::move(groups),
                                                          .is_secure = call.principal().is_secure});
}

}  // namespace firn::api::own
