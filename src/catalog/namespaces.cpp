#include "catalog/namespaces.h"

#include "base/text.h"

namespace firn::catalog {
namespace {

Status RequireBucket(db::Session& session, std::string_view bucket) {
  if (FIRN_TRY(session.QueryOne("SELECT 1 FROM buckets WHERE name = ?", {bucket}))) return {};
  return Coded("NoSuchWarehouse",
               NotFound("there is no table bucket '{}'; leave the warehouse out to use '{}'",
                        bucket, kDefaultBucket));
}

Status CheckProperties(const Properties& properties) {
  for (const auto& [key, value] : properties) {
    if (!Lower(key).starts_with("firn.")) continue;
    return Invalid("firn has no namespace property '{}'; set it on a table", key);
  }
  return {};
}

}  // namespace

Result<Properties> ReadNamespace(db::Session& session, const NamespaceName& name) {
  // Joined, a level that holds the separator would name another namespace.
  if (!CheckName(name)) return NoSuchNamespace(name);
  const auto row =
      FIRN_TRY(session.QueryOne("SELECT properties FROM namespaces WHERE bucket = ? AND name = ?",
                                {name.bucket, name.Joined()}));
  if (row) return As<Properties>(FIRN_TRY(ParseJson(row->Text(0))));
  FIRN_TRY(RequireBucket(session, name.bucket));
  return NoSuchNamespace(name);
}

Status Namespaces::EnsureDefaultBucket() {
  FIRN_TRY(
      context_.database.Execute("INSERT INTO buckets VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                                {context_.ids.Uuid(), kDefaultBucket, context_.clock.NowMs()}));
  return {};
}

Result<std::string> Namespaces::ResolveBucket(std::string_view warehouse) const {
  std::string bucket(warehouse.empty() ? kDefaultBucket : warehouse);
  if (const size_t at = bucket.find(":bucket/");
      bucket.starts_with("arn:") && at != std::string::npos) {
    bucket = Cut(warehouse.substr(at), '/').second;
  }
  FIRN_TRY(context_.database.Read([&](db::Session& s) { return RequireBucket(s, bucket); }));
  return bucket;
}

Status Namespaces::Create(const NamespaceName& name, const Properties& properties) {
  FIRN_TRY(CheckName(name));
  FIRN_TRY(CheckProperties(properties));
  return context_.database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(RequireBucket(session, name.bucket));
    const auto insert = [&](const NamespaceName& each, const Properties& own) {
      return session.Execute(
          "INSERT INTO namespaces VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
          {context_.ids.Uuid(), each.bucket, each.Joined(), each.Parent().Joined(),
           Serialize(ToJson(own)), context_.clock.NowMs()});
    };
    if (FIRN_TRY(insert(name, properties)) == 0) {
      return AlreadyExists("Namespace already exists: {}", name.ToString());
    }
    for (NamespaceName above = name.Parent(); !above.levels.empty(); above = above.Parent()) {
      FIRN_TRY(insert(above, {}));
    }
    return {};
  });
}

Result<Properties> Namespaces::Load(const NamespaceName& name) const {
  return context_.database.Fetch(
      [&](db::Session& session) { return ReadNamespace(session, name); });
}

Result<std::vector<NamespaceName>> Namespaces::List(const NamespaceName& parent,
                                                    const Page& page) const {
  std::vector<NamespaceName> names;
  FIRN_TRY(context_.database.Read([&](db::Session& session) -> Status {
    FIRN_TRY(RequireBucket(session, parent.bucket));
    if (!parent.levels.empty()) FIRN_TRY(ReadNamespace(session, parent));
    for (const db::Row& row : FIRN_TRY(session.Query(
             "SELECT name FROM namespaces WHERE bucket = ? AND parent = ? AND name > ? "
             "ORDER BY name LIMIT ?",
             {parent.bucket, parent.Joined(), page.after, page.limit}))) {
      names.push_back(NamespaceName::FromJoined(parent.bucket, row.Text(0)));
    }
    return {};
  }));
  return names;
}

Result<Properties> Namespaces::Update(const NamespaceName& name, const Properties& updates,
                                      const std::vector<std::string>& removals) {
  FIRN_TRY(CheckProperties(updates));
  Properties before;
  FIRN_TRY(context_.database.Write([&](db::Session& session) -> Status {
    before = FIRN_TRY(ReadNamespace(session, name));
    Properties after = updates;
    after.insert(before.begin(), before.end());
    for (const std::string& key : removals) after.erase(key);
    FIRN_TRY(session.Execute("UPDATE namespaces SET properties = ? WHERE bucket = ? AND name = ?",
                             {Serialize(ToJson(after)), name.bucket, name.Joined()}));
    return {};
  }));
  return before;
}

Status Namespaces::Drop(const NamespaceName& name) {
  const std::string joined = name.Joined();
  return context_.database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(ReadNamespace(session, name));
    if (FIRN_TRY(session.QueryOne(
            "SELECT 1 FROM tables WHERE bucket = ? AND namespace = ? AND state = 'live' "
            "UNION ALL SELECT 1 FROM namespaces WHERE bucket = ? AND parent = ? LIMIT 1",
            {name.bucket, joined, name.bucket, joined}))) {
      return Coded(
          "NamespaceNotEmpty",
          Conflict("Namespace {} is not empty; drop what it holds first", name.ToString()));
    }
    FIRN_TRY(session.Execute("DELETE FROM namespaces WHERE bucket = ? AND name = ?",
                             {name.bucket, joined}));
    return {};
  });
}

}  // namespace firn::catalog
