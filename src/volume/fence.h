#pragma once

#include "volume/volume_context.h"

namespace firn::volume {

// Some stores ignore the condition of a DELETE, and that on a copy's target, so such a request that
// arrives late would undo a newer write. This notes each try in the database, and keeps other
// writes from the key until the try is answered, has taken effect, or is too old for the store.
class Fence : public storage::Tries {
 public:
  // `found` is the version that the holder of `lease` saw at `key`, or empty if there was none.
  // `source` is the version that it copies there, if it does.
  Fence(const VolumeContext& context, const tasks::Lease& lease, std::string key, std::string found,
        std::string source = "")
      : context_(context),
        lease_(lease),
        key_(std::move(key)),
        found_(std::move(found)),
        source_(std::move(source)) {}

  // Fails if the lease is lost, or while an earlier request could undo a write to the key. A late
  // copy does no harm to another copy of the same source.
  Status CheckClear() const;

  Status Begin() override;
  void End() override;

 private:
  Status ForgetLandedThen(const db::Database::Work& work) const;

  const VolumeContext& context_;
  const tasks::Lease& lease_;
  const std::string key_;
  const std::string found_;
  const std::string source_;
  std::string try_id_;  // Empty between tries.
};

// Words the loss of a lease for the client whose request it ends.
Failure Stalled();

}  // namespace firn::volume
