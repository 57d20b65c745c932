#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace firn::access {

// What a grant gives, and what an action needs.
enum class Level {
  kLimit,   // Of a grant that gives nothing, and only limits what other grants give.
  kAnyone,  // Who has signed in.
  kList,    // At the top of a bucket anyone, since listings are filtered. Below it, as kSee.
  kSee,     // As kRead, or whoever sees something inside.
  kRead,
  kWrite,
  kOwn,  // Admin of the thing itself, or writer of what holds it.
  kAdmin,
};

// How an allowed request shows in the audit log.
enum class Trail { kNone, kCounted, kEach };

struct Action {
  // S3 Tables' name without "s3tables:", or one of firn's own, which no policy can name.
  std::string_view name;
  Level level;
  Trail trail = Trail::kNone;
  // It shows or changes a table's files, so a reader with limits on rows or columns may not.
  bool is_raw = false;
  // The name by which policies know it, if that is another.
  std::string_view alias;

  bool IsOwn() const { return name.starts_with("firn:") && alias.empty(); }
  std::string_view PolicyName() const { return alias.empty() ? name : alias; }
  // Whether policies ask it of a table's ARN, and whether of a bucket's.
  bool IsOnTable() const { return IsOnBoth() || (!IsOnBucket() && !IsOnVolume()); }
  bool IsOnBucket() const {
    const std::string_view known = PolicyName();
    return IsOnBoth() || known.contains("Bucket") || known.contains("Namespace") ||
           known == "CreateTable" || known == "ListTables";
  }
  bool IsOnBoth() const { return name.ends_with("Resource"); }
  bool IsOnVolume() const { return name.ends_with("Volume"); }
};

inline constexpr Action kActions[] = {
    {"ListTableBuckets", Level::kAnyone},
    {"CreateTableBucket", Level::kAdmin, Trail::kEach},
    {"GetTableBucket", Level::kSee},
    {"DeleteTableBucket", Level::kAdmin, Trail::kEach},
    {"GetTableBucketPolicy", Level::kAdmin},
    {"PutTableBucketPolicy", Level::kAdmin, Trail::kEach},
    {"DeleteTableBucketPolicy", Level::kAdmin, Trail::kEach},
    {"GetTableBucketEncryption", Level::kRead},
    {"PutTableBucketEncryption", Level::kAdmin, Trail::kEach},
    {"DeleteTableBucketEncryption", Level::kAdmin, Trail::kEach},
    {"GetTableBucketMaintenanceConfiguration", Level::kRead},
    {"PutTableBucketMaintenanceConfiguration", Level::kAdmin, Trail::kEach},
    {"GetTableBucketStorageClass", Level::kRead},
    {"PutTableBucketStorageClass", Level::kAdmin, Trail::kEach},
    {"GetTableBucketReplication", Level::kAdmin},
    {"PutTableBucketReplication", Level::kAdmin, Trail::kEach},
    {"DeleteTableBucketReplication", Level::kAdmin, Trail::kEach},
    {"GetTableBucketMetricsConfiguration", Level::kRead},
    {"PutTableBucketMetricsConfiguration", Level::kAdmin, Trail::kEach},
    {"DeleteTableBucketMetricsConfiguration", Level::kAdmin, Trail::kEach},

    {"ListNamespaces", Level::kList},
    {"CreateNamespace", Level::kWrite, Trail::kEach},
    {"GetNamespace", Level::kSee},
    {"DeleteNamespace", Level::kOwn, Trail::kEach},

    {"ListTables", Level::kList},
    {"CreateTable", Level::kWrite, Trail::kEach},
    {"GetTable", Level::kRead},
    {"RenameTable", Level::kOwn, Trail::kEach},
    {"DeleteTable", Level::kOwn, Trail::kEach},
    {"GetTableMetadataLocation", Level::kRead, Trail::kCounted, true},
    {"UpdateTableMetadataLocation", Level::kWrite, Trail::kEach, true},
    {"GetTableData", Level::kRead, Trail::kCounted, true},
    {"PutTableData", Level::kWrite, Trail::kCounted, true},
    {"GetTablePolicy", Level::kAdmin},
    {"PutTablePolicy", Level::kAdmin, Trail::kEach},
    {"DeleteTablePolicy", Level::kAdmin, Trail::kEach},
    {"GetTableEncryption", Level::kRead},
    {"PutTableEncryption", Level::kWrite},
    {"GetTableStorageClass", Level::kRead},
    {"PutTableStorageClass", Level::kWrite},
    {"GetTableReplication", Level::kAdmin},
    {"PutTableReplication", Level::kAdmin, Trail::kEach},
    {"DeleteTableReplication", Level::kAdmin, Trail::kEach},
    {"DisassociateTableReplication", Level::kAdmin, Trail::kEach},
    {"GetTableReplicationStatus", Level::kRead, Trail::kNone, true},
    {"GetTableMaintenanceConfiguration", Level::kRead},
    {"PutTableMaintenanceConfiguration", Level::kWrite, Trail::kEach},
    {"GetTableMaintenanceJobStatus", Level::kRead, Trail::kNone, true},
    {"GetTableRecordExpirationConfiguration", Level::kRead},
    {"PutTableRecordExpirationConfiguration", Level::kWrite, Trail::kEach},
    {"GetTableRecordExpirationJobStatus", Level::kRead, Trail::kNone, true},

    {"ListTagsForResource", Level::kRead},
    {"TagResource", Level::kAdmin, Trail::kEach},
    {"UntagResource", Level::kAdmin, Trail::kEach},

    {"firn:Connect", Level::kAnyone},
    {"firn:ReadRows", Level::kRead, Trail::kNone, false, "GetTableData"},
    {"firn:Inspect", Level::kRead, Trail::kNone, true, "GetTableData"},
    {"firn:Verify", Level::kRead, Trail::kEach, true, "GetTableData"},
    {"firn:Maintain", Level::kWrite, Trail::kEach, true, "UpdateTableMetadataLocation"},
    {"firn:DeleteRows", Level::kWrite, Trail::kEach, true, "UpdateTableMetadataLocation"},
    {"firn:UpdateNamespace", Level::kWrite, Trail::kEach, false, "CreateNamespace"},
    {"firn:Erase", Level::kAdmin, Trail::kEach},
    {"firn:Lock", Level::kAdmin, Trail::kEach},
    {"firn:Grant", Level::kAdmin, Trail::kEach},
    {"firn:Revoke", Level::kAdmin, Trail::kEach},
    {"firn:Explain", Level::kAdmin},
    {"firn:ReviewColumns", Level::kAdmin, Trail::kEach},
    {"firn:ListUsers", Level::kAdmin},
    {"firn:ManageUsers", Level::kAdmin, Trail::kEach},
    {"firn:RotateEncryptionKey", Level::kAdmin, Trail::kEach},
    {"firn:ListSessions", Level::kAdmin},
    {"firn:EndSession", Level::kAdmin, Trail::kEach},
    {"firn:ListPeers", Level::kAdmin},
    {"firn:ManagePeers", Level::kAdmin, Trail::kEach},
    {"firn:HoldReplicas", Level::kAdmin, Trail::kEach},
    {"firn:SetContract", Level::kAdmin, Trail::kEach},
    {"firn:ManageStreams", Level::kAdmin, Trail::kEach},
    {"firn:Import", Level::kOwn, Trail::kEach},
    {"firn:AllowLocation", Level::kAdmin, Trail::kEach},
    // To have the server connect to a broker, a webhook or a source of tables.
    {"firn:CallOut", Level::kAdmin},
    {"firn:SetPrices", Level::kAdmin, Trail::kEach},
    {"firn:MakeSignInLink", Level::kAnyone, Trail::kEach},
    {"firn:DeriveKeys", Level::kAnyone, Trail::kEach},
    {"firn:ReadAudit", Level::kAdmin},
    {"firn:ReadStorage", Level::kAdmin, Trail::kCounted},

    {"firn:CreateVolume", Level::kAdmin, Trail::kEach},
    {"firn:GetVolume", Level::kRead},
    {"firn:ReadVolume", Level::kRead, Trail::kCounted},
    {"firn:WriteVolume", Level::kWrite, Trail::kCounted},
    {"firn:ChangeVolume", Level::kAdmin, Trail::kEach},
    {"firn:DeleteVolume", Level::kAdmin, Trail::kEach},
};

// What one request needs. The first names it in the audit log.
class Actions {
 public:
  // With spaces between. A name that kActions lacks does not compile.
  consteval Actions(const char* names) {
    for (std::string_view rest = names; !rest.empty();) {
      const std::string_view name = rest.substr(0, rest.find(' '));
      rest.remove_prefix(std::min(rest.size(), name.size() + 1));
      size_t at = 0;
      while (kActions[at].name != name) ++at;
      items_.at(size_++) = &kActions[at];
    }
  }
  explicit constexpr Actions(const Action& only) : items_{&only}, size_(1) {}

  std::span<const Action* const> items() const { return {items_.data(), size_}; }
  const Action& first() const { return *items_[0]; }

 private:
  std::array<const Action*, 4> items_{};
  size_t size_ = 0;
};

inline constexpr Actions kToRead = "GetTableMetadataLocation GetTableData";
inline constexpr Actions kToWrite = "UpdateTableMetadataLocation PutTableData GetTableData";
// A review shows a column, as the removal of its tag does.
inline constexpr Actions kToReview = "firn:ReviewColumns UntagResource";

}  // namespace firn::access
