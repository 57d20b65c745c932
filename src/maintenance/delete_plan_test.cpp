#include "maintenance/delete_plan.h"

#include <map>

#include "base/test_support.h"
#include "maintenance/compaction_plan.h"

namespace firn::maintenance {
namespace {

TEST(ChooseDeleteFiles, MergesInTiersAndDropsWhatDangles) {
  // Thousands of positions: all of them, and those in live data files.
  using Files = std::vector<std::pair<int64_t, int64_t>>;
  const Files five(5, {10, 10});
  const auto five_and = [&](const Files& more) {
    Files all = five;
    all.append_range(more);
    return all;
  };
  const std::tuple<const char*, int, Files, std::string> cases[] = {
      {"too few", 2, five, ""},
      {"enough", 2, five_and({{10, 10}}), "012345"},
      {"a large file sits out", 2, five_and({{10, 10}, {900, 900}}), "012345"},
      {"and does not make up the number", 2, five_and({{900, 900}}), ""},
      {"a file with no use left", 2, {{10, 10}, {900, 0}}, "1"},
      {"a file that mostly dangles", 2, {{900, 900}, {900, 400}}, "1"},
      {"a file that dangles a little", 2, {{900, 800}}, ""},
      {"vectors are never merged", 3, five_and({{10, 10}}), ""},
      {"but are dropped", 3, five_and({{10, 0}}), "5"},
  };
  for (const auto& [why, format, sizes, expected] : cases) {
    std::vector<catalog::LiveDeleteFile> files;
    for (const auto& [all, live] : sizes) {
      files.push_back({.file = {.identity = std::to_string(files.size()), .records = all * 1000},
                       .live_positions = live * 1000});
    }
    std::string chosen;
    for (const std::string& identity : ChooseDeleteFiles(files, format)) chosen += identity;
    EXPECT_EQ(chosen, expected) << why;
  }
}

TEST(WorthRewriting, GoesByEachFilesOwnDeadRows) {
  const catalog::LiveDeletes deletes{.by_data_file = {{"barely touched", {10'000'000, 3000}},
                                                      {"nearly", {1000, 199}},
                                                      {"a fifth", {1000, 200}},
                                                      {"all", {1, 1}}}};
  EXPECT_THAT(WorthRewriting(deletes, table::Settings().delete_ratio),
              testing::ElementsAre("a fifth", "all"));
}

// A format 2 table under change events with random keys, of which only the counts are kept. The
// real planners decide, a long rewrite takes its time, and the merges go on beside it.
class StreamModel {
 public:
  static constexpr int64_t kRowBytes = 30;
  static constexpr int64_t kPositionBytes = 4;
  static constexpr int64_t kRewrittenRowsPerSecond = 3'000'000;

  explicit StreamModel(int64_t rows) { AddData("load-", rows); }

  void Commit(int64_t events) {
    const int64_t live = Rows() - DeadRows();
    Counts& deletes = deletes_[NewName("deletes-")];
    for (auto& [name, file] : data_) {
      const int64_t died = (file.records - dead_[name]) * (events * 8 / 10) / live;
      if (died == 0) continue;
      dead_[name] += deletes[name] = died;
      written_bytes += died * kPositionBytes;
    }
    AddData("load-", events * 9 / 10);
    written_bytes += events * 9 / 10 * kRowBytes;
  }

  void Maintain(int64_t now_ms) {
    if (!rewriting_.empty() && now_ms >= rewritten_at_ms_) Land(std::exchange(rewriting_, {}));
    std::vector<catalog::LiveFile> candidates;
    for (const auto& [name, file] : data_) {
      if (rewriting_.empty() ||
          (file.sequence_number > read_at_ && file.size <= kShortJobBytes / 4))
        candidates.push_back(file);
    }
    const table::Settings settings;
    std::vector<Rewriting> bins;
    int64_t bytes = 0;
    for (const Bin& bin : PackBins(candidates, PolicyFor(settings, {.frequent = true}),
                                   WorthRewriting(Deletes(), settings.delete_ratio))) {
      Rewriting& each = bins.emplace_back(Rewriting{.read_at = serial_});
      for (const catalog::LiveFile& file : bin) {
        each.dead_when_read[file.identity] = dead_[file.identity];
        bytes += file.size;
      }
    }
    if (bytes > kShortJobBytes && rewriting_.empty()) {
      rewriting_ = bins;
      read_at_ = serial_;
      rewritten_at_ms_ = now_ms + bytes / kRowBytes * kSecondMs / kRewrittenRowsPerSecond;
    } else {
      Land(bins);
    }
    Counts merged;
    for (const std::string& name : ChooseDeleteFiles(Deletes().files, 2)) {
      for (const auto& [target, count] : deletes_.at(name)) {
        if (!data_.contains(target)) continue;
        merged[target] += count;
        written_bytes += count * kPositionBytes;
      }
      deletes_.erase(name);
    }
    if (!merged.empty()) deletes_[NewName("deletes-")] = merged;
  }

  int64_t Rows() const {
    int64_t rows = 0;
    for (const auto& [name, file] : data_) rows += file.records;
    return rows;
  }
  int64_t DeadRows() const {
    int64_t rows = 0;
    for (const auto& [name, count] : dead_) rows += count;
    return rows;
  }
  size_t data_files() const { return data_.size(); }
  size_t delete_files() const { return deletes_.size(); }

  int64_t written_bytes = 0;

 private:
  using Counts = std::map<std::string, int64_t>;  // By data file.
  struct Rewriting {
    Counts dead_when_read;
    int64_t read_at = 0;
  };

  std::string NewName(std::string_view prefix) { return fmt::format("{}{}", prefix, ++serial_); }

  catalog::LiveFile& AddData(std::string_view prefix, int64_t rows) {
    const std::string name = NewName(prefix);
    return data_[name] = {.identity = name,
                          .size = rows * kRowBytes,
                          .records = rows,
                          .sequence_number = serial_};
  }

  void Land(const std::vector<Rewriting>& bins) {
    for (const Rewriting& bin : bins) {
      int64_t rows = 0;
      int64_t carried = 0;
      for (const auto& [name, dead] : bin.dead_when_read) {
        rows += data_.at(name).records - dead;
        carried += dead_[name] - dead;
        data_.erase(name);
        dead_.erase(name);
      }
      catalog::LiveFile& output = AddData("firn-", rows);
      output.sequence_number = bin.read_at;
      written_bytes += rows * kRowBytes + carried * kPositionBytes;
      if (carried == 0) continue;
      dead_[output.identity] = carried;
      deletes_[NewName("deletes-")][output.identity] = carried;
    }
  }

  catalog::LiveDeletes Deletes() const {
    catalog::LiveDeletes all;
    for (const auto& [name, counts] : deletes_) {
      catalog::LiveDeleteFile& file = all.files.emplace_back(catalog::LiveFile{name});
      for (const auto& [target, count] : counts) {
        file.file.records += count;
        if (!data_.contains(target)) continue;
        file.live_positions += count;
        all.by_data_file[target] = {data_.at(target).records, dead_.at(target)};
      }
    }
    return all;
  }

  std::map<std::string, catalog::LiveFile> data_;
  Counts dead_;
  std::map<std::string, Counts> deletes_;
  std::vector<Rewriting> rewriting_;
  int64_t read_at_ = 0;
  int64_t rewritten_at_ms_ = 0;
  int64_t serial_ = 0;
};

TEST(Planners, KeepUpWithTenMinutesOfChangeEvents) {
  struct Case {
    int64_t events_per_second;
    int64_t commits_per_second;
    int64_t most_amplification;
  };
  const Case cases[] = {{100'000, 1, 6}, {100'000, 5, 6}, {5000, 5, 7}, {100, 5, 7}};
  for (const auto& [rate, commits, most_amplification] : cases) {
    StreamModel table(10'000'000);
    size_t data_files = 0;
    size_t delete_files = 0;
    int64_t dead_percent = 0;
    for (int64_t second = 1; second <= 600; ++second) {
      for (int64_t i = 0; i < commits; ++i) table.Commit(rate / commits);
      data_files = std::max(data_files, table.data_files());
      delete_files = std::max(delete_files, table.delete_files());
      dead_percent = std::max(dead_percent, 100 * table.DeadRows() / table.Rows());
      if (second % 2 == 0) table.Maintain(second * kSecondMs);
    }
    const int64_t changed_bytes = 600 * rate * StreamModel::kRowBytes;
    EXPECT_LE(table.written_bytes, most_amplification * changed_bytes) << rate << " " << commits;
    EXPECT_LE(delete_files, 25) << rate << " " << commits;
    EXPECT_LE(data_files, 40) << rate << " " << commits;
    EXPECT_LE(dead_percent, 22) << rate << " " << commits;
  }
}

}  // namespace
}  // namespace firn::maintenance
