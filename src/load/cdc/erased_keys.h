#pragma once

#include "catalog/attributes.h"

// What keeps a replayed change event from bringing an erased row back: a hash of each erased key,
// with the position of its last erased change.
namespace firn::load {

// The columns by which change events were last applied to the table. Empty if that is not known.
Result<std::vector<int32_t>> ChangeKeyOf(db::Database& database, std::string_view table_id);
Status NoteChangeKey(db::Database& database, std::string_view table_id,
                     std::span<const int32_t> key);

// `key` is as table::AppendKey writes it.
std::string HashOfErasedKey(std::string_view table_id, std::string_view key);
// Positions by hash.
Result<Properties> ErasedKeysOf(db::Database& database, std::string_view table_id);
// Nothing if they are too many to read for each batch of events.
Result<std::optional<Properties>> FewErasedKeysOf(db::Database& database,
                                                  std::string_view table_id);
Result<Properties> ErasedKeysAmong(db::Database& database, std::string_view table_id,
                                   std::span<const std::string> hashes);
Status NoteErasedKeys(db::Database& database, std::string_view table_id,
                      const Properties& positions);
Status ForgetErasedKeys(db::Session& session, std::string_view table_id);

}  // namespace firn::load
