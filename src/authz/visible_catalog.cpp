#include "authz/visible_catalog.h"

#include "authz/token_members.h"

namespace firn::authz {
namespace {

using access::Decision;
using access::Resource;
using Ground = Decision::Ground;
using Scope = access::Target::Scope;

// Whoever reads many tables may come under limits that a namespace inherits during the request.
bool NeedsNamespaceIds(const access::Grant& grant) {
  return grant.target.scope == Scope::kNamespace ||
         (grant.level == access::Level::kRead && grant.target.scope != Scope::kTable);
}

// The principal's grants of the level limit on these targets that `rights` lacks.
Result<std::vector<access::Grant>> LimitsMissingFrom(db::Session& session,
                                                     const access::Rights& rights,
                                                     std::span<const std::string> target_ids) {
  std::vector<access::Grant> missing;
  for (const std::string& id : target_ids) {
    for (access::Grant& grant : FIRN_TRY(access::LimitingGrantsOn(session, id))) {
      if (grant.level != access::Level::kLimit ||
          std::ranges::any_of(rights.grants, std::bind_front(&access::Grant::IsSameAs, &grant)))
        continue;
      grant.is_of_former_group = std::ranges::any_of(rights.grants, [&](const access::Grant& own) {
        return own.is_of_former_group && own.account_id == grant.account_id;
      });
      if (grant.is_of_former_group || grant.account_id == rights.principal.id ||
          std::ranges::contains(rights.groups, grant.account_id, &access::Account::id))
        missing.push_back(std::move(grant));
    }
  }
  return missing;
}

// `key_of` gives the place of one of the records that `list` returns.
template <class List, class KeyOf>
auto VisiblePage(VisibleCatalog& view, catalog::Page page, List list, KeyOf key_of)
    -> decltype(list(page)) {
  constexpr int64_t kLeastStep = 100;
  const auto wanted = static_cast<size_t>(page.limit);
  typename decltype(list(page))::value_type visible;
  for (bool more = true; more && visible.size() < wanted;) {
    auto records = list(page);
    more = records && std::ssize(*records) == page.limit;
    if (more) page.after = std::invoke(key_of, records->back());
    page.limit = std::max(page.limit, kLeastStep);
    visible.append_range(FIRN_TRY(view.Visible(std::move(records))));
  }
  if (visible.size() > wanted) visible.resize(wanted);
  return visible;
}

}  // namespace

Result<access::Rights> VisibleCatalog::RightsOf(const catalog::Catalog& catalog,
                                                access::Principal principal) {
  access::Rights rights{std::move(principal)};
  if (rights.principal.IsRoot()) return rights;
  rights.groups = FIRN_TRY(catalog.directory.GroupsOf(rights.principal));
  rights.grants = FIRN_TRY(catalog.grants.Of(rights.principal.id));
  for (const access::Account& group : rights.groups)
    rights.grants.append_range(FIRN_TRY(catalog.grants.Of(group.id)));
  rights.grants.append_range(FIRN_TRY(LimitsOfFormerGroups(catalog.context.database, rights)));
  return rights;
}

VisibleCatalog::VisibleCatalog(const catalog::Catalog& catalog, access::Rights rights)
    : catalog_(catalog),
      resolver_(catalog.context.database, catalog.tables,
                std::ranges::any_of(rights.grants, NeedsNamespaceIds)) {
  rights_.push_back(std::move(rights));
}

Result<Resource> VisibleCatalog::Resolve(const catalog::TableRecord& table) {
  Resource resource = FIRN_TRY(resolver_.Of(table));
  // No limit holds for a writer, and vended keys reach only a table that was checked for them.
  if (rights().principal.IsRoot() || rights().principal.only_table_id ||
      (resource.sources.empty() && Allows("PutTableData", resource)))
    return resource;
  std::vector<std::string> ids = resource.namespace_ids;
  if (!resource.id.empty()) ids.push_back(resource.id);
  for (const Resource& source : resource.sources) ids.push_back(source.id);
  const std::vector<access::Grant> late = FIRN_TRY(catalog_.context.database.Fetch(
      [&](db::Session& session) { return LimitsMissingFrom(session, rights(), ids); }));
  if (!late.empty()) rights_.emplace_back(rights()).grants.append_range(late);
  return resource;
}

Ground VisibleCatalog::GroundOf(access::Actions action, const Resource& resource) const {
  return access::Authorize(rights(), action.first(), resource).ground;
}

bool VisibleCatalog::Allows(access::Actions actions, const Resource& resource) const {
  return std::ranges::all_of(actions.items(), [&](const access::Action* action) {
    return access::Authorize(rights(), *action, resource).allowed();
  });
}

Result<Decision> VisibleCatalog::Decide(const access::Action& action,
                                        const catalog::NamespaceName& space,
                                        const access::ConditionKeys& request) {
  Resource resource = FIRN_TRY(resolver_.Of(space));
  resource.request = request;
  Decision decision = access::Authorize(rights(), action, resource);
  if (decision.ground != Ground::kNothing || action.level > access::Level::kSee) return decision;
  resource.shelters = FIRN_TRY(Shelters(space));
  return access::Authorize(rights(), action, resource);
}

Result<RowAccess> VisibleCatalog::RowsOf(const catalog::TableRecord& table,
                                         const iceberg::Schema& current) {
  FIRN_TRY(Resolve(table));  // For the limits that it adds to the rights.
  // After a listing, resolver_ passes over the rules of tables that had none at that time.
  const Resource resource =
      FIRN_TRY(Resolver(catalog_.context.database, catalog_.tables, true).Of(table));
  const Decision decision =
      access::Authorize(rights(), access::Actions("firn:ReadRows").first(), resource);
  if (!decision.allowed())
    return Forbidden("{} may not read {}", rights().principal.name, table.name.ToString());
  return Within(table.name.ToString(), ApplyLimits(decision.limits, resource.rules.columns, current,
                                                   rights().principal.name));
}

// As at AWS, a policy that allows a listing shows all of it, but for what is denied outright.
Result<bool> VisibleCatalog::Sees(const catalog::TableRecord& table) {
  const Resource resource = FIRN_TRY(resolver_.Of(table));
  const Ground ground = GroundOf("GetTable", resource);
  if (ground <= Ground::kPolicy || Allows("firn:ReadRows", resource)) return true;
  return ground == Ground::kNothing && resource.bucket_rules.policy &&
         GroundOf("ListTables", FIRN_TRY(resolver_.Of(table.name.space))) == Ground::kPolicy;
}

Result<bool> VisibleCatalog::Sees(const catalog::NamespaceRecord& space) {
  const Ground ground =
      FIRN_TRY(Decide(access::Actions("GetNamespace").first(), space.name)).ground;
  if (ground != Ground::kNothing) return ground <= Ground::kPolicy;
  return GroundOf("ListNamespaces", FIRN_TRY(resolver_.Of(space.name))) == Ground::kPolicy;
}

Result<bool> VisibleCatalog::Sees(const catalog::BucketRecord& bucket) {
  return FIRN_TRY(Decide(access::Actions("GetTableBucket").first(), {bucket.name})).allowed();
}

Result<std::vector<catalog::BucketRecord>> VisibleCatalog::Buckets(const catalog::Page& page) {
  return VisiblePage(
      *this, page, [&](const catalog::Page& next) { return catalog_.buckets.List(next); },
      &catalog::BucketRecord::name);
}

Result<std::vector<catalog::NamespaceRecord>> VisibleCatalog::NamespacesIn(
    const catalog::NamespaceName& parent, const catalog::Page& page) {
  return VisiblePage(
      *this, page,
      [&](const catalog::Page& next) { return catalog_.namespaces.List(parent, next); },
      [](const catalog::NamespaceRecord& space) { return space.name.Joined(); });
}

Result<std::vector<catalog::TableRecord>> VisibleCatalog::TablesIn(
    const catalog::NamespaceName& space, const catalog::Page& page, catalog::Kind kind) {
  return VisiblePage(
      *this, page,
      [&](const catalog::Page& next) { return catalog_.tables.List(space, next, kind); },
      [](const catalog::TableRecord& table) { return table.name.name; });
}

Result<std::vector<catalog::TableRecord>> VisibleCatalog::TablesOfBucket(
    std::string_view bucket, const catalog::Page& page) {
  return VisiblePage(
      *this, page,
      [&](const catalog::Page& next) { return catalog_.tables.ListBucket(bucket, next); },
      [](const catalog::TableRecord& table) { return catalog::Tables::PageKey(table.name); });
}

Result<bool> VisibleCatalog::Shelters(catalog::NamespaceName space) {
  while (!space.levels.empty() && Is(catalog_.namespaces.Load(space), ErrorKind::kNotFound))
    space = space.Parent();
  const Resource resource = FIRN_TRY(resolver_.Of(space));
  if (Allows("GetNamespace", resource) || GroundOf("ListTables", resource) == Ground::kPolicy ||
      GroundOf("CreateTable", resource) == Ground::kPolicy)
    return true;
  // The usual reason, found without a listing.
  for (const access::Grant& grant : rights().grants) {
    if (grant.target.scope != Scope::kTable) continue;
    const Result<catalog::TableRecord> table = catalog_.tables.FindById(grant.target.id);
    if (table && table->state == catalog::TableState::kLive && table->name.space == space &&
        FIRN_TRY(Sees(*table)))
      return true;
  }
  return HoldsVisible(space);
}

Result<bool> VisibleCatalog::HoldsVisible(const catalog::NamespaceName& space) {
  for (const catalog::Kind kind : {catalog::Kind::kTable, catalog::Kind::kView}) {
    if (space.levels.empty()) break;
    for (const catalog::TableRecord& table : FIRN_TRY(catalog_.tables.List(space, {}, kind))) {
      if (FIRN_TRY(Sees(table))) return true;
    }
  }
  const auto below = catalog_.namespaces.List(space, {});
  if (Is(below, ErrorKind::kNotFound)) return false;
  for (const catalog::NamespaceRecord& each : FIRN_TRY(below)) {
    if (Allows("GetNamespace", FIRN_TRY(resolver_.Of(each.name))) ||
        FIRN_TRY(HoldsVisible(each.name)))
      return true;
  }
  return false;
}

}  // namespace firn::authz
