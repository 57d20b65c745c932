#include "mount/changed_blocks.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/ids.h"
#include "base/units.h"
#include "mount/errors.h"

namespace firn::mount {

Result<File> OpenSpillFile(const Path& folder) {
  File file = FIRN_TRY(
      File::Open(folder / ("firn-" + RandomIds().Uuid()), O_RDWR | O_CREAT | O_EXCL, 0600));
  unlink(file.path().c_str());
  return file;
}

Result<Block> ChangedBlocks::Get(int64_t index) const {
  if (const auto found = in_memory_.find(index); found != in_memory_.end()) return found->second;
  const Slot& slot = on_disk_.at(index);
  auto block = std::make_shared<std::string>(slot.size, '\0');
  FIRN_TRY(file_->ReadAt(slot.offset, *block));
  return block;
}

Result<std::string*> ChangedBlocks::Change(int64_t index) {
  if (const auto found = in_memory_.find(index); found != in_memory_.end())
    return found->second.get();
  auto block = std::make_shared<std::string>();
  if (index > 0) block->reserve(kBlockBytes);
  if (Has(index)) block->append(*FIRN_TRY(Get(index)));
  Erase(index, index + 1);
  budget_.memory += kBlockBytes;
  return (in_memory_[index] = std::move(block)).get();
}

void ChangedBlocks::Erase(int64_t first, int64_t end) {
  for (auto each = in_memory_.lower_bound(first); each != in_memory_.end() && each->first < end;
       each = in_memory_.erase(each))
    budget_.memory -= kBlockBytes;
  for (auto each = on_disk_.lower_bound(first); each != on_disk_.end() && each->first < end;
       each = on_disk_.erase(each))
    free_slots_.push_back(each->second.offset);
}

void ChangedBlocks::Clear() {
  Erase(0, INT64_MAX);
  free_slots_.clear();
  file_.reset();
  budget_.spilled -= std::exchange(file_bytes_, 0);
}

Result<bool> ChangedBlocks::Spill(int64_t kept) {
  auto chosen = in_memory_.begin();
  if (chosen != in_memory_.end() && chosen->first == kept) ++chosen;
  if (chosen == in_memory_.end()) return false;
  if (RoomOnDisk() < kBlockBytes)
    return Errno(
        ENOSPC, fmt::format("files that are open and have no name fill the {} of --spill; raise it",
                            FormatSize(budget_.spill_limit)));
  if (free_slots_.empty()) {
    free_slots_.push_back(std::exchange(file_bytes_, file_bytes_ + kBlockBytes));
    budget_.spilled += kBlockBytes;
  }
  const auto write = [&]() -> Status {
    if (!file_) file_ = FIRN_TRY(OpenSpillFile(budget_.spill_folder));
    return file_->WriteAt(free_slots_.back(), *chosen->second);
  };
  if (const Status written = write(); !written) return Errno(ENOSPC, written.error().message);
  on_disk_[chosen->first] = {free_slots_.back(), std::ssize(*chosen->second)};
  free_slots_.pop_back();
  in_memory_.erase(chosen);
  budget_.memory -= kBlockBytes;
  return true;
}

}  // namespace firn::mount
