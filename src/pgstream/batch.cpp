#include "pgstream/batch.h"

#include "base/parallel.h"
#include "pgstream/table_commit.h"

namespace firn::pgstream {
namespace {

constexpr int64_t kChunkBytes = kMiB;
constexpr int64_t kLeastTableMemory = 4 * kMiB;

Status CheckIsCurrent(const Setting& setting, db::Session& session) {
  // The committer tries again after a lost swap, and the build then says why it cannot.
  const Status current = setting.stream.CheckCurrent(session);
  return Is(current, ErrorKind::kCancelled) ? catalog::LostSwap() : current;
}

}  // namespace

Status Batch::Add(TableChanges& changes, const Layout& layout, std::string_view message) {
  std::vector<TableChanges::Chunk>& chunks = changes.chunks;
  if (chunks.empty() || chunks.back().layout != layout || chunks.back().bytes.empty() ||
      chunks.back().size >= kChunkBytes)
    chunks.push_back({layout});
  const auto size = static_cast<uint32_t>(message.size());
  chunks.back().bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(message);
  for (int64_t* count : {&chunks.back().size, &changes.bytes, &bytes_, &held_bytes_})
    *count += static_cast<int64_t>(sizeof size) + size;
  ++changes_;
  return held_bytes_ > memory_ ? Spill() : Status();
}

Status Batch::Spill() {
  if (!file_) file_ = FIRN_TRY(storage::ScratchFile::Create(scratch_, 0600));
  for (TableChanges& changes : std::views::values(tables)) {
    for (TableChanges::Chunk& chunk : std::views::reverse(changes.chunks)) {
      if (chunk.bytes.empty()) break;
      FIRN_TRY(file_->file().Write(chunk.bytes));
      chunk.offset = std::exchange(file_bytes_, file_bytes_ + chunk.size);
      std::string().swap(chunk.bytes);
    }
  }
  held_bytes_ = 0;
  return {};
}

Status Batch::ForEach(const TableChanges::Chunk& chunk,
                      const std::function<Status(std::string_view)>& take) const {
  std::string read(chunk.bytes.empty() ? chunk.size : 0, '\0');
  if (!read.empty()) FIRN_TRY(file_->file().ReadAt(chunk.offset, read));
  for (std::string_view rest = read.empty() ? chunk.bytes : read; !rest.empty();) {
    const size_t size = FromLittleEndian<uint32_t>(rest);
    FIRN_TRY(take(rest.substr(sizeof(uint32_t), size)));
    rest.remove_prefix(sizeof(uint32_t) + size);
  }
  return {};
}

Status CommitBatch(const Setting& setting, const Batch& batch) {
  Budget::Demand demand = setting.budget.ForLoad(Budget::Use::kShort);
  demand.least = std::clamp(2 * batch.bytes(), 2 * kLeastTableMemory, demand.most);
  const Budget::Share share = FIRN_TRY(setting.budget.Take(demand, setting.wanted));
  std::deque<TableCommit> commits;
  for (const auto& [id, changes] : batch.tables) {
    // Each keeps its keys until the commit.
    const double part =
        static_cast<double>(changes.bytes + 1) / static_cast<double>(batch.bytes() + 1);
    const auto memory = static_cast<int64_t>(static_cast<double>(share->memory) * part);
    commits.emplace_back(setting, batch, id, changes,
                         Resources{changes.bytes < kChunkBytes ? 1 : share->threads,
                                   std::max(memory, kLeastTableMemory), share->scratch});
  }
  const bool is_remote = setting.catalog.context.warehouse.store.IsRemote();
  FIRN_TRY(ParallelFor(commits.size(), is_remote ? 4 * share->threads : share->threads,
                       [&](size_t i) { return commits[i].Settle(commits[i].Prepare()); }));
  catalog::Committer::Transaction whole;
  for (TableCommit& commit : commits) whole.by_table[commit.table_id()] = commit.Request();
  db::Database::Work& also = whole.by_table.begin()->second.also;
  also = [&, own = also](db::Session& session) -> Status {
    FIRN_TRY(CheckIsCurrent(setting, session));
    FIRN_TRY(own(session));
    return batch.end.Save(session, setting.stream);
  };
  const Status committed =
      Catching(ErrorKind::kOutcomeUnknown, [&] { return setting.catalog.committer.Commit(whole); });
  for (TableCommit& commit : commits) FIRN_TRY(commit.Conclude(committed));
  return committed;
}

}  // namespace firn::pgstream
