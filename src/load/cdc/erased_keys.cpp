#include "load/cdc/erased_keys.h"

#include "base/digest.h"

namespace firn::load {
namespace {

constexpr std::string_view kChangeKeyKind = "change-key";
constexpr const char* kKeyColumns = "columns";
constexpr std::string_view kErasedKeyKind = "erased-key";
constexpr int64_t kFewErasedKeys = 1000;

// Not the table's own id, since every request reads all the attributes that have that.
std::string OwnerOfErasedKeys(std::string_view table_id) {
  return fmt::format("{}/erased-keys", table_id);
}

}  // namespace

Result<std::vector<int32_t>> ChangeKeyOf(db::Database& database, std::string_view table_id) {
  const Properties noted = FIRN_TRY(database.Fetch([&](db::Session& session) {
    return catalog::ReadAttributes(session, table_id, kChangeKeyKind);
  }));
  if (noted.empty()) return {};
  return GetList(FIRN_TRY(ParseJson(noted.begin()->second)), kKeyColumns, As<int32_t>);
}

Status NoteChangeKey(db::Database& database, std::string_view table_id,
                     std::span<const int32_t> key) {
  if (std::ranges::equal(FIRN_TRY(ChangeKeyOf(database, table_id)), key)) return {};
  const std::string json = Serialize(JsonObject{{kKeyColumns, ToJsonArray(key)}});
  return database.Write([&](db::Session& session) {
    return catalog::WriteAttributes(session, table_id, kChangeKeyKind, {{{kKeyColumns, json}}});
  });
}

std::string HashOfErasedKey(std::string_view table_id, std::string_view key) {
  return Sha256Hex(fmt::format("{}:{}", table_id, key));
}

Result<Properties> ErasedKeysOf(db::Database& database, std::string_view table_id) {
  return database.Fetch([&](db::Session& session) {
    return catalog::ReadAttributes(session, OwnerOfErasedKeys(table_id), kErasedKeyKind);
  });
}

Result<std::optional<Properties>> FewErasedKeysOf(db::Database& database,
                                                  std::string_view table_id) {
  Properties some = FIRN_TRY(database.Fetch([&](db::Session& session) {
    return catalog::ReadSomeAttributes(session, OwnerOfErasedKeys(table_id), kErasedKeyKind,
                                       kFewErasedKeys + 1);
  }));
  if (std::ssize(some) > kFewErasedKeys) return std::nullopt;
  return some;
}

Result<Properties> ErasedKeysAmong(db::Database& database, std::string_view table_id,
                                   std::span<const std::string> hashes) {
  return database.Fetch([&](db::Session& session) {
    return catalog::ReadAttributesAt(session, OwnerOfErasedKeys(table_id), kErasedKeyKind, hashes);
  });
}

Status NoteErasedKeys(db::Database& database, std::string_view table_id,
                      const Properties& positions) {
  if (positions.empty()) return {};
  return database.Write([&](db::Session& session) {
    return catalog::WriteAttributes(session, OwnerOfErasedKeys(table_id), kErasedKeyKind,
                                    {positions});
  });
}

Status ForgetErasedKeys(db::Session& session, std::string_view table_id) {
  return catalog::ForgetAttributes(session, OwnerOfErasedKeys(table_id));
}

}  // namespace firn::load
