#pragma once

#include "access/action.h"
#include "access/directory.h"
#include "access/limits.h"

namespace firn::access {

// What a grant is on. It binds to an id, so it follows a rename and ends with the thing.
struct Target {
  enum class Scope { kAll, kAudit, kBucket, kNamespace, kTable, kTag, kVolume };

  Scope scope = Scope::kAll;
  std::string id;   // For a tag, that of the bucket whose tables it picks.
  std::string tag;  // As HasTag takes it.

  bool operator==(const Target&) const = default;
};
std::string_view NameOf(Target::Scope scope);

// Of kRead, kWrite and kAdmin.
std::string_view NameOf(Level level);
Result<Level> ParseLevel(std::string_view name);

struct Grant {
  std::string account_id;
  std::string account_name;
  Target target;
  Level level = Level::kRead;
  Limits limits;
  int64_t created_ms = 0;
  std::string created_by;
};

// Safe to share between threads.
class Grants {
 public:
  explicit Grants(db::Database& database) : database_(database) {}

  // Replaces the one of the same account, target and level.
  Status Put(const Grant& grant);
  Status Remove(std::span<const Grant> grants);
  Result<std::vector<Grant>> Of(std::string_view account_id) const;
  Result<std::vector<Grant>> All() const;

 private:
  Result<std::vector<Grant>> Select(std::string_view condition, db::Parameters parameters) const;

  db::Database& database_;
};

// For use inside another transaction, when a bucket, namespace, table or volume is gone for good.
Status ForgetGrantsOn(db::Session& session, std::string_view target_id);

}  // namespace firn::access
