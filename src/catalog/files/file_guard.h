#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/keyed.h"
#include "catalog/files/ledger.h"
#include "catalog/files/references.h"
#include "storage/object_store.h"

namespace firn::catalog {

// How long a delete or overwrite whose outcome is unknown may still land.
inline constexpr int64_t kSettleMs = 2 * kMinuteMs;

// What firn recorded of an upload.
struct ObjectFacts {
  std::string etag;
  std::string crc64;   // CRC-64/NVME in hex. Empty for a file that firn itself wrote.
  Properties headers;  // To be given back with the object.
  std::string upload_id;
};

struct StoredObject {
  storage::ObjectInfo info;
  ObjectFacts facts;
};

// Part of the transaction that publishes a version, after its references. A finished delete needs
// its tombstone only against commits that saw the file, and those have now lost their swap.
Status DropSettledTombstones(db::Session& session, std::string_view table_id);

// Stands between everyone and the files in tables' folders: a file that a retained version of its
// table needs is neither removed nor replaced. Safe to share between threads.
class FileGuard {
 public:
  // Sees what is at the path now, or null, and may refuse.
  using Precondition = std::function<Status(const StoredObject* existing)>;

  struct Write {
    ObjectFacts facts;
    int64_t size = 0;
    Precondition precondition;
    std::function<Result<storage::ObjectInfo>(storage::IfExists)> commit;
  };

  FileGuard(Context context, const Tables& tables, Ledger& ledger, TableChanges& changes)
      : context_(context), tables_(tables), ledger_(ledger), changes_(changes) {}

  // Where `key` is, if files may be written there: in the folder of a live or staged table.
  Result<table::TablePath> PlaceForWriting(std::string_view key) const;

  // These two give kForbidden for a file that is needed. Storing the same bytes again is allowed,
  // since a client that lost the reply will.
  Result<StoredObject> Store(const table::TablePath& place, const Write& write);
  Status Remove(const table::TablePath& place, const Precondition& precondition = {});

  // Removes those that are not referenced, and returns them. For up to about 1,000 at a time.
  // A caller that has found that a version of the table reaches none of them gives that version,
  // and then only the references of later commits count.
  Result<Paths> RemoveUnneeded(const std::string& table_id, const Paths& paths,
                               std::optional<int64_t> unreached_at = {});
  // The same for any number of files that firn has just written. What fails is left to the sweep.
  void Discard(const table::TableFiles& files, std::span<const std::string> uris);

  Result<StoredObject> Describe(storage::ObjectInfo info) const;
  // What clients have uploaded since then and not yet committed.
  Result<std::vector<std::string>> PendingUploads(std::string_view table_id,
                                                  int64_t since_ms) const;

 private:
  Result<std::optional<StoredObject>> Find(const table::TablePath& place) const;
  Status AddTombstone(const table::TablePath& place);

  Context context_;
  const Tables& tables_;
  Ledger& ledger_;
  TableChanges& changes_;
  Keyed<std::mutex> locks_;
};

}  // namespace firn::catalog
