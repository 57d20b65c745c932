#include "catalog/namespaces.h"

#include <algorithm>
#include <ranges>

#include "access/grants.h"
#include "access/unsaved.h"
#include "base/text.h"
#include "catalog/buckets.h"
#include "catalog/drops.h"
#include "catalog/feature.h"
#include "table/settings.h"

namespace firn::catalog {
namespace {

Status CheckProperties(Properties properties) {
  std::erase_if(properties, [](const auto& each) { return !table::IsInherited(each.first); });
  FIRN_TRY(table::ParseSettings(properties));
  return {};
}

Result<std::vector<NamespaceRecord>> SelectNamespaces(db::Session& session,
                                                      std::string_view condition,
                                                      db::Parameters parameters) {
  std::vector<NamespaceRecord> records;
  for (const db::Row& row : FIRN_TRY(session.Query(
           fmt::format("SELECT id, bucket, name, properties, created_ms FROM namespaces WHERE {}",
                       condition),
           parameters))) {
    Properties properties = FIRN_TRY(As<Properties>(FIRN_TRY(ParseJson(row.Text(3)))));
    records.push_back({row.Text(0), NamespaceName::FromJoined(row.Text(1), row.Text(2)),
                       std::move(properties), row.Int(4)});
  }
  return records;
}

}  // namespace

Result<NamespaceRecord> ReadNamespace(db::Session& session, const NamespaceName& name) {
  // Joined, a level that holds the separator would name another namespace.
  if (!CheckName(name)) return NoSuchNamespace(name);
  auto records =
      FIRN_TRY(SelectNamespaces(session, "bucket = ? AND name = ?", {name.bucket, name.Joined()}));
  if (!records.empty()) return std::move(records.front());
  FIRN_TRY(ReadBucket(session, name.bucket));
  return NoSuchNamespace(name);
}

Status Namespaces::Create(const NamespaceName& name, const Properties& properties) {
  return context_.database.Write(
      [&](db::Session& session) { return Create(session, name, properties); });
}

Status Namespaces::Create(db::Session& session, const NamespaceName& name,
                          const Properties& properties) {
  FIRN_TRY(CheckName(name));
  FIRN_TRY(CheckProperties(properties));
  FIRN_TRY(ReadBucket(session, name.bucket));
  const auto insert = [&](const NamespaceName& each, const Properties& own) -> Result<int64_t> {
    const std::string id = context_.ids.Uuid();
    const int64_t added = FIRN_TRY(
        session.Execute("INSERT INTO namespaces VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                        {id, each.bucket, each.Joined(), each.Parent().Joined(),
                         Serialize(ToJson(own)), context_.clock.NowMs()}));
    if (added == 0) return 0;
    FIRN_TRY(access::NoteUnsaved(session, id));
    FIRN_TRY(context_.features.Each(&Feature::OnNamespaceCreate, session, each, id));
    return added;
  };
  if (FIRN_TRY(insert(name, properties)) == 0) {
    return AlreadyExists("Namespace already exists: {}",
                         Message::Naming(Mention::Kind::kNamespace, name.ToString()));
  }
  for (NamespaceName above = name.Parent(); !above.levels.empty(); above = above.Parent()) {
    FIRN_TRY(insert(above, {}));
  }
  return {};
}

Result<bool> Namespaces::CreateIfMissing(const NamespaceName& name) {
  const Status created = Create(name, {});
  if (Is(created, ErrorKind::kAlreadyExists)) return false;
  FIRN_TRY(created);
  return true;
}

Result<NamespaceRecord> Namespaces::Load(const NamespaceName& name) const {
  return context_.database.Fetch(
      [&](db::Session& session) { return ReadNamespace(session, name); });
}

Result<NamespaceRecord> Namespaces::FindById(std::string_view id) const {
  auto records = FIRN_TRY(context_.database.Fetch(
      [&](db::Session& session) { return SelectNamespaces(session, "id = ?", {id}); }));
  if (records.empty()) return NotFound("no namespace has the id {}", id);
  return std::move(records.front());
}

Result<std::vector<NamespaceRecord>> Namespaces::List(const NamespaceName& parent,
                                                      const Page& page) const {
  return context_.database.Fetch([&](db::Session& session) -> Result<std::vector<NamespaceRecord>> {
    FIRN_TRY(ReadBucket(session, parent.bucket));
    if (!parent.levels.empty()) FIRN_TRY(ReadNamespace(session, parent));
    return SelectNamespaces(
        session,
        "bucket = ? AND parent = ? AND name > ? AND substr(name, 1, length(?)) = ? "
        "ORDER BY name LIMIT ?",
        {parent.bucket, parent.Joined(), page.after, page.prefix, page.prefix, page.limit});
  });
}

Result<std::vector<NamespaceRecord>> Namespaces::ListAll(const std::string& bucket) const {
  std::vector<NamespaceRecord> all = FIRN_TRY(List({bucket}, {}));
  for (size_t i = 0; i < all.size(); ++i)
    all.append_range(FIRN_TRY(List(NamespaceName(all[i].name), {})));
  return all;
}

Result<Properties> Namespaces::Update(const NamespaceName& name, const Properties& updates,
                                      const std::vector<std::string>& removals) {
  Properties before;
  FIRN_TRY(changes_.Write([&](db::Session& session) -> Status {
    before = FIRN_TRY(Update(session, name, updates, removals));
    return {};
  }));
  return before;
}

Result<Properties> Namespaces::Update(db::Session& session, const NamespaceName& name,
                                      const Properties& updates,
                                      const std::vector<std::string>& removals) {
  FIRN_TRY(CheckProperties(updates));
  const NamespaceRecord record = FIRN_TRY(ReadNamespace(session, name));
  FIRN_TRY(access::NoteUnsaved(session, record.id));
  Properties after = updates;
  after.insert_range(record.properties);
  for (const std::string& key : removals) after.erase(key);
  FIRN_TRY(session.Execute("UPDATE namespaces SET properties = ? WHERE bucket = ? AND name = ?",
                           {Serialize(ToJson(after)), name.bucket, name.Joined()}));
  const bool inherited = std::ranges::any_of(std::views::keys(updates), table::IsInherited) ||
                         std::ranges::any_of(removals, table::IsInherited);
  if (inherited) FIRN_TRY(changes_.NoteSettingsBelow(session, name));
  return record.properties;
}

Status Namespaces::Drop(const NamespaceName& name) {
  return context_.database.Write([&](db::Session& session) { return Drop(session, name); });
}

Status Namespaces::Drop(db::Session& session, const NamespaceName& name) {
  const std::string joined = name.Joined();
  const NamespaceRecord space = FIRN_TRY(ReadNamespace(session, name));
  if (FIRN_TRY(session.QueryOne(
          "SELECT 1 FROM tables WHERE bucket = ? AND namespace = ? AND state = 'live' "
          "UNION ALL SELECT 1 FROM namespaces WHERE bucket = ? AND parent = ? LIMIT 1",
          {name.bucket, joined, name.bucket, joined}))) {
    return Coded("NamespaceNotEmpty",
                 Conflict("Namespace {} is not empty; drop what it holds first", name.ToString()));
  }
  FIRN_TRY(SaveWithDrops(session, name, space.id, space.created_ms));
  FIRN_TRY(context_.features.Each(&Feature::OnNamespaceDrop, session, name, space.id));
  FIRN_TRY(session.Execute("DELETE FROM namespaces WHERE bucket = ? AND name = ?",
                           {name.bucket, joined}));
  FIRN_TRY(access::NoteUnsaved(session, space.id));
  return access::ForgetGrantsOn(session, space.id);
}

}  // namespace firn::catalog
