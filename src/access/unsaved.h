#pragma once

#include <set>
#include <string_view>

#include "db/database.h"

namespace firn::access {

// A mark starts with the id of its resource. After an id of this length, which a checksum has, it
// may name the table that made it, so that the transactions of two tables never lock the same mark.
inline constexpr size_t kMostIdBytes = 64;

// When a change must be in the bucket's records, from which a catalog is recovered.
enum class Save { kSoon, kBeforeAnswer };

// Part of every transaction that changes an account, a bucket, a namespace or a table, or what
// hangs on one.
Status NoteUnsaved(db::Session& session, std::string_view id, Save when = Save::kBeforeAnswer);
Status NoteUnsaved(db::Session& session, const std::set<std::string>& ids);
// The same for each id that `select` gives.
Status NoteUnsavedAll(db::Session& session, std::string_view select, db::Parameters parameters);

}  // namespace firn::access
