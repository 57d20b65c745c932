#include "mount/content.h"

#include <algorithm>
#include <ranges>

namespace firn::mount {
namespace {

using wire::kPartBytes;

constexpr int64_t kBlocksPerPart = kPartBytes / kBlockBytes;
constexpr int64_t kMaxFileBytes = kPartBytes * wire::kMaxParts;
constexpr size_t kPartsAtOnce = 4;
constexpr int64_t kMostBlocksAhead = 48;
constexpr int64_t kBlocksPerStep = 8;
// The kernel's own reads ahead arrive a little out of order.
constexpr int64_t kNearBytes = 2 * kMiB;
constexpr int64_t kLeastRunBytes = 256 * kKiB;

int64_t BlocksOf(int64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes; }

std::string_view Zeros(int64_t size) {
  static const std::string zeros(kBlockBytes, '\0');
  return std::string_view(zeros).substr(0, size);
}

}  // namespace

Content::Content(MountResources shared, FileVersion base, Owner owner)
    : shared_(shared),
      owner_(std::move(owner)),
      base_(std::move(base)),
      size_(base_.size),
      valid_(base_.size),
      changed_(shared.budget),
      is_dirty_(base_.version.empty()) {}

Content::~Content() { DropUpload(); }

void Content::Touch() {
  is_dirty_ = true;
  has_failed_ = false;
}

void Content::Rename(std::string path, std::string version) {
  base_.path = std::move(path);
  base_.version = std::move(version);
}

Result<std::vector<Content::Piece>> Content::Plan(int64_t offset, int64_t end) {
  std::vector<Piece> pieces;
  for (int64_t size = 0; offset < end; offset += size) {
    const int64_t index = offset / kBlockBytes;
    const int64_t at = offset % kBlockBytes;
    size = std::min(end - offset, kBlockBytes - at);
    if (changed_.Has(index)) {
      const Block block = FIRN_TRY(changed_.Get(index));
      pieces.push_back(
          {0, size,
           std::make_shared<std::string>(*block, std::min<size_t>(at, block->size()), size)});
    } else if (offset < valid_) {
      size = std::min(size, valid_ - offset);
      pieces.push_back({at, size, nullptr, shared_.cache.Fetch(base_, index, 1)[0]});
    } else {
      pieces.push_back({0, size});
    }
  }
  return pieces;
}

void Content::ReadAhead(int64_t offset, int64_t end, ReadPattern& pattern) {
  if (std::abs(offset - pattern.next_offset) > kNearBytes) pattern = {};
  pattern.run_bytes += end - offset;
  pattern.next_offset = end;
  if (pattern.run_bytes < kLeastRunBytes) return;
  if (!pattern.share && valid_ > kBlockBytes) pattern.share = shared_.cache.JoinReaders();
  const int64_t window = std::min(
      {2 * BlocksOf(pattern.run_bytes), kMostBlocksAhead, shared_.cache.BlocksPerReader()});
  const int64_t first = std::max(pattern.fetched_until, BlocksOf(end));
  const int64_t step = std::clamp<int64_t>(window / 2, 1, kBlocksPerStep);
  const int64_t count =
      std::min((BlocksOf(end) + window - first) / step * step, BlocksOf(valid_) - first);
  if (count <= 0) return;
  shared_.cache.Fetch(base_, first, count);
  pattern.fetched_until = first + count;
}

Status Content::Read(int64_t offset, int64_t size, ReadPattern& pattern,
                     const OpenFile::Take& take) {
  // A rename or a commit may come while it waits, and so may a block that was ordered before one.
  constexpr int kTries = 3;
  for (int tries = 1;; ++tries) {
    std::unique_lock lock(mutex);
    const int64_t end = std::min(offset + size, size_);
    if (end > offset &&
        (dropped_.contains(offset / kPartBytes) || dropped_.contains((end - 1) / kPartBytes))) {
      streams_ = false;
      FIRN_TRY(Commit());
    }
    std::vector<Piece> pieces = FIRN_TRY(Plan(offset, end));
    if (end > offset) ReadAhead(offset, end, pattern);
    lock.unlock();

    std::vector<std::string_view> views;
    Status outcome;
    for (Piece& piece : pieces) {
      const Result<Block> block = piece.coming.valid() ? piece.coming.get() : piece.block;
      if (!block) outcome = Failure(block.error());
      piece.block = block.value_or(nullptr);
      const std::string_view has =
          piece.block ? std::string_view(*piece.block).substr(piece.at, piece.size) : "";
      if (!has.empty()) views.push_back(has);
      if (std::ssize(has) < piece.size) views.push_back(Zeros(piece.size - std::ssize(has)));
    }
    if (outcome) take(views);
    if (!IsStale(outcome) || tries == kTries) return outcome;
  }
}

Result<std::string*> Content::Change(int64_t index, bool is_overwritten) {
  const int64_t from_base = valid_ - index * kBlockBytes;
  if (changed_.Has(index) || is_overwritten || from_base <= 0) return changed_.Change(index);
  const Block stored = FIRN_TRY(shared_.cache.Fetch(base_, index, 1)[0].get());
  return &FIRN_TRY(changed_.Change(index))->assign(*stored, 0, from_base);
}

Status Content::LoadAll() {
  for (int64_t index = 0; index < BlocksOf(valid_); ++index) {
    if (index % kBlocksPerStep == 0)
      shared_.cache.Fetch(base_, index, std::min(2 * kBlocksPerStep, BlocksOf(valid_) - index));
    if (changed_.Has(index)) continue;
    FIRN_TRY(MakeRoom(index, false));
    FIRN_TRY(Change(index, false));
  }
  return {};
}

Status Content::Keep() {
  if (!dropped_.empty()) FIRN_TRY(Commit());
  DropUpload();
  const Budget& budget = shared_.budget;
  const Status loaded = valid_ > changed_.RoomOnDisk() + budget.memory_limit
                            ? Errno(ENOSPC, "it is larger than --spill")
                            : LoadAll();
  // A version that someone else has replaced is lost to its readers already.
  if (loaded || IsStale(loaded)) return {};
  if (ErrnoOf(loaded.error()) != ENOSPC) return loaded;
  return Errno(
      EBUSY, fmt::format("'{}' is open, and there is no room for a copy that outlasts its name: {}",
                         base_.path, loaded.error().message));
}

Status Content::MakeRoom(int64_t kept, bool may_commit) {
  while (changed_.IsMemoryShort()) {
    if (!held_.empty()) {
      const int64_t part = held_.extract(held_.begin()).value();
      if (Status outcome = sent_[part].get(); !outcome) {
        sent_.erase(part);
        return outcome;
      }
      changed_.Erase(part * kBlocksPerPart, (part + 1) * kBlocksPerPart);
      dropped_.insert(part);
      continue;
    }
    const Result<bool> spilled = changed_.Spill(kept);
    if (!spilled && may_commit && is_dirty()) return Commit();
    if (!FIRN_TRY(spilled)) break;
  }
  return {};
}

Status Content::UnsendParts(int64_t first, int64_t last) {
  if (dropped_.lower_bound(first) != dropped_.upper_bound(last)) {
    streams_ = false;  // It would only do so again.
    return Commit();
  }
  for (auto each = sent_.lower_bound(first); each != sent_.end() && each->first <= last;
       each = sent_.erase(each)) {
    each->second.wait();
    held_.erase(each->first);
  }
  return {};
}

Status Content::Write(int64_t offset, std::string_view bytes) {
  if (bytes.empty()) return {};
  if (offset > kMaxFileBytes - std::ssize(bytes)) return Errno(EFBIG);
  const int64_t end = offset + std::ssize(bytes);
  if (is_linked_ && end > size_) FIRN_TRY(shared_.remote.CheckMayAdd(end - base_.size));
  // Then it is whole even if someone else replaces the stored one meanwhile.
  if (!is_dirty_ && valid_ <= kPartBytes) FIRN_TRY(LoadAll());
  FIRN_TRY(MakeRoom(offset / kBlockBytes, true));
  FIRN_TRY(UnsendParts(offset / kPartBytes, (end - 1) / kPartBytes));
  for (int64_t next = offset; next < end;) {
    const size_t at = next % kBlockBytes;
    const std::string_view piece = bytes.substr(next - offset, kBlockBytes - at);
    std::string& block = *FIRN_TRY(Change(next / kBlockBytes, std::ssize(piece) == kBlockBytes));
    if (block.size() < at) block.resize(at);
    block.replace(at, piece.size(), piece);
    next += std::ssize(piece);
    size_ = std::max(size_, next);
    Touch();
  }
  // The first part waits, since many formats go back to their header.
  const int64_t part = offset / kPartBytes;
  if (std::exchange(write_end_, end) == offset && end / kPartBytes > part && part > 0 && streams_ &&
      is_linked_ && Send(part))
    held_.insert(part);  // Else the commit tries again, and reports it.
  return {};
}

Status Content::Truncate(int64_t size) {
  if (size > kMaxFileBytes) return Errno(EFBIG);
  if (is_linked_ && size > size_) FIRN_TRY(shared_.remote.CheckMayAdd(size - base_.size));
  if (size < size_) {
    if (!is_dirty_ && size > 0 && valid_ <= kPartBytes) FIRN_TRY(LoadAll());
    dropped_.erase(dropped_.lower_bound((size + kPartBytes - 1) / kPartBytes), dropped_.end());
    if (dropped_.contains(size / kPartBytes)) {
      // The parts after it are not to be kept, but their blocks are gone.
      size_ = (size / kPartBytes + 1) * kPartBytes;
      valid_ = std::min(valid_, size_);
      changed_.Erase(BlocksOf(size_), INT64_MAX);
      FIRN_TRY(UnsendParts(size_ / kPartBytes, wire::kMaxParts));
    }
    FIRN_TRY(UnsendParts(size / kPartBytes, wire::kMaxParts));
    if (size % kBlockBytes != 0 && changed_.Has(size / kBlockBytes)) {
      std::string& last = *FIRN_TRY(changed_.Change(size / kBlockBytes));
      last.resize(std::min<size_t>(last.size(), size % kBlockBytes));
    }
    changed_.Erase(BlocksOf(size), INT64_MAX);
    valid_ = std::min(valid_, size);
  }
  size_ = size;
  Touch();
  return {};
}

Result<Payload> Content::Gather(int64_t part) {
  Payload payload{{}, std::min(kPartBytes, size_ - part * kPartBytes)};
  const int64_t first = part * kBlocksPerPart;
  const auto indexes = std::views::iota(first, first + BlocksOf(payload.size));
  const auto is_stored = [&](int64_t index) {
    return !changed_.Has(index) && index * kBlockBytes < valid_;
  };
  if (!has_lost_base_ && std::ranges::any_of(indexes, is_stored))
    shared_.cache.Fetch(base_, first, std::min(kBlocksPerPart, BlocksOf(valid_) - first));
  for (const int64_t index : indexes) {
    Block& block = payload.blocks.emplace_back();
    if (changed_.Has(index)) block = FIRN_TRY(changed_.Get(index));
    if (!is_stored(index)) continue;
    block = has_lost_base_ ? shared_.cache.Peek(base_, index)
                           : FIRN_TRY(shared_.cache.Fetch(base_, index, 1)[0].get());
    if (const int64_t left = valid_ - index * kBlockBytes; block && left < std::ssize(*block))
      block = std::make_shared<std::string>(*block, 0, left);
  }
  return payload;
}

Status Content::Send(int64_t part) {
  if (upload_.empty()) upload_ = FIRN_TRY(shared_.remote.Begin(base_.path));
  for (; under_way_.size() >= kPartsAtOnce; under_way_.pop_front()) under_way_.front().wait();
  const int64_t length = std::min(kPartBytes, size_ - part * kPartBytes);
  const bool is_as_stored =
      !has_lost_base_ && part * kPartBytes + length <= valid_ &&
      std::ranges::none_of(std::views::iota(part * kBlocksPerPart, (part + 1) * kBlocksPerPart),
                           [&](int64_t index) { return changed_.Has(index); });
  Payload payload;
  if (!is_as_stored) payload = FIRN_TRY(Gather(part));
  std::packaged_task<Status()> task([&remote = shared_.remote, base = base_, upload = upload_, part,
                                     length, payload = std::move(payload)]() mutable {
    // The task lives as long as its result, and the blocks must not.
    const Payload own = std::move(payload);
    return own.blocks.empty() ? remote.CopyPart(base, upload, part, length)
                              : remote.PutPart(base.path, upload, part, own);
  });
  under_way_.push_back(sent_[part] = task.get_future());
  shared_.senders.Run(std::move(task));
  return {};
}

Result<Entry> Content::Save(bool aside) {
  if (size_ <= kPartBytes) {
    DropUpload();
    return shared_.remote.Put(base_, FIRN_TRY(Gather(0)), owner_.attributes(), aside);
  }
  const int64_t parts = (size_ + kPartBytes - 1) / kPartBytes;
  Status outcome;
  for (int64_t part = 0; part < parts && outcome; ++part) {
    if (!sent_.contains(part) || (held_.contains(part) && !sent_[part].get())) outcome = Send(part);
    if (outcome && under_way_.size() == kPartsAtOnce && !under_way_.front().get()) break;
  }
  std::erase_if(sent_, [&](const auto& each) {
    if (each.second.get()) return false;
    if (outcome) outcome = each.second.get();
    held_.erase(each.first);
    return true;
  });
  under_way_.clear();
  // A failure from before the commit has ended the loop early, and has been made good since.
  if (outcome && std::ssize(sent_) < parts) return Save(aside);
  Result<Entry> saved = outcome.and_then(
      [&] { return shared_.remote.Finish(base_, upload_, size_, owner_.attributes(), aside); });
  if (saved) upload_.clear();
  // A short part is of no use once the file grows.
  if (size_ % kPartBytes != 0) sent_.erase(parts - 1);
  return saved;
}

Status Content::Commit(bool aside) {
  if (!is_dirty()) return {};
  Result<Entry> saved = Save(aside || has_lost_base_);
  if (IsStale(saved) && valid_ > 0 && !std::exchange(has_lost_base_, true)) saved = Save(true);
  has_failed_ = !saved;
  was_cut_off_ = Is(saved, ErrorKind::kUnavailable) || Is(saved, ErrorKind::kOutcomeUnknown);
  if (!saved) return Within(fmt::format("'{}' is not stored", base_.path), saved.error());

  const std::string path = base_.path;
  shared_.remote.CountAdded(size_ - base_.size);
  base_ = {std::string(wire::SplitPath(path).first) + saved->name, saved->version, size_,
           shared_.cache.NewId()};
  for (int64_t index = 0; size_ <= kPartBytes && index < BlocksOf(size_); ++index) {
    const Block block = changed_.Has(index) ? changed_.Get(index).value_or(nullptr) : nullptr;
    if (block && std::ssize(*block) == std::min(kBlockBytes, size_ - index * kBlockBytes))
      shared_.cache.Put(
          base_, index,
          std::ssize(*block) == kBlockBytes ? block : std::make_shared<std::string>(*block));
  }
  valid_ = size_;
  is_dirty_ = false;
  const bool has_holes = std::exchange(has_lost_base_, false);
  changed_.Clear();
  DropUpload();
  owner_.on_stored(base_, base_.path != path);
  if (base_.path == path || aside) return {};
  went_aside_ = true;
  return Errno(ESTALE,
               fmt::format("someone else has changed '{}', so this version is stored as '{}'{}",
                           path, base_.path,
                           has_holes ? ", with zeros for what was neither written nor read" : ""));
}

void Content::DropUpload() {
  for (const auto& each : std::exchange(under_way_, {})) each.wait();
  if (!upload_.empty()) shared_.remote.Abort(base_.path, std::exchange(upload_, ""));
  sent_.clear();
  held_.clear();
  dropped_.clear();
}

}  // namespace firn::mount
