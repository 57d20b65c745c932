#include "mount/table_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>

#include <climits>
#include <fmt/ranges.h>

#include "base/clock.h"
#include "mount/query_file.h"

namespace firn::mount {
namespace {

constexpr std::string_view kFiles[] = {"history.json", "rows.csv", "rows.jsonl", "schema.json"};

// What a file's name cannot hold, and `also`, is written as in a URL.
std::string Escaped(std::string_view name, std::string_view also) {
  std::string text;
  for (const char c : name) {
    const bool is_plain = c != '/' && c != '%' && static_cast<unsigned char>(c) >= ' ' &&
                          !also.contains(c) && (c != '.' || !text.empty());
    text += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return text;
}

std::string SqlName(std::string_view name) { return Enclosed(name, '"'); }

class TextFile final : public OpenFile {
 public:
  explicit TextFile(std::string text) : text_(std::move(text)) {}
  bool IsDirect() const override { return true; }
  Status Read(int64_t offset, int64_t size, const Take& take) override {
    const std::string_view piece =
        std::string_view(text_).substr(std::min(offset, std::ssize(text_)), size);
    take({&piece, 1});
    return {};
  }

 private:
  const std::string text_;
};

// Files have the size 0, as in /proc, since nobody knows it before they are read.
class TableFiles final : public FileSystem {
 public:
  TableFiles(const client::Endpoint& endpoint, std::string_view bucket)
      : bucket_(bucket), client_(endpoint, bucket) {}

  Result<Stat> Lookup(Inode folder, std::string_view name) override {
    const std::scoped_lock lock(mutex_);
    FIRN_TRY(Refresh());
    return Child(folder, name);
  }

  Result<Stat> Listed(Inode folder, std::string_view name) override {
    const std::scoped_lock lock(mutex_);
    return Child(folder, name);
  }

  Result<Stat> StatOf(Inode inode) override {
    const std::scoped_lock lock(mutex_);
    return StatAt(inode);
  }

  Result<std::vector<std::string>> List(Inode folder) override {
    const std::scoped_lock lock(mutex_);
    FIRN_TRY(Refresh());
    const Names& names = places_.at(folder - kTopInode);
    if (!Exists(names)) return Errno(ENOENT);
    if (names.empty()) return std::ranges::to<std::vector>(std::views::keys(spaces_));
    if (names.size() == 1)
      return std::ranges::to<std::vector>(std::views::keys(spaces_.at(names[0])));
    return std::vector<std::string>(std::begin(kFiles), std::end(kFiles));
  }

  Result<std::unique_ptr<OpenFile>> Open(Inode inode, int) override {
    const std::scoped_lock lock(mutex_);
    const Names& names = places_.at(inode - kTopInode);
    if (!Exists(names)) return Errno(ENOENT);
    const wire::TableRef& table = spaces_.at(names[0]).at(names[1]);
    // For the rows too, so that a refusal comes now and with its own errno.
    const http::Response about = FIRN_TRY(client_.Transfer(
        "GET", client_.PathOf(table, names[2] == "history.json" ? "history" : ""), "", {}));
    if (about.status == 404) return Errno(ENOENT);
    if (about.status == 401 || about.status == 403) return Forbidden("");
    if (about.status >= 300) return Unavailable("{}: {}", table.ToString(), about.body);
    if (names[2].ends_with(".json"))
      return std::make_unique<TextFile>(PrettyJson(FIRN_TRY(ParseJson(about.body))) + '\n');
    return OpenQuery(
        client_.endpoint(), bucket_,
        fmt::format("SELECT * FROM {}.{}.{}", SqlName(bucket_),
                    SqlName(fmt::to_string(fmt::join(table.levels, "."))), SqlName(table.name)),
        names[2] == "rows.csv" ? RowFormat::kCsv : RowFormat::kJsonLines);
  }

  Status Refresh() {
    if (SystemClock().ElapsedMs() < fresh_until_ms_) return {};
    const auto decode = [](const Json& json) -> Result<wire::TableRef> {
      wire::TableRef table{FIRN_TRY(GetList(json, "namespace", As<std::string>))};
      table.name = FIRN_TRY(Get<std::string>(json, "name"));
      return table;
    };
    std::vector<wire::TableRef> tables =
        FIRN_TRY(GetList(FIRN_TRY(client_.OfBucket("GET", "/tables")), "tables", decode));
    spaces_.clear();
    for (wire::TableRef& table : tables) {
      const std::string space =
          fmt::to_string(fmt::join(table.levels | std::views::transform([](const auto& level) {
                                     return Escaped(level, ".");
                                   }),
                                   "."));
      const std::string name = Escaped(table.name, "");
      if (space.size() <= NAME_MAX && name.size() <= NAME_MAX)
        spaces_[space][name] = std::move(table);
    }
    fresh_until_ms_ = SystemClock().ElapsedMs() + kSecondMs;
    return {};
  }

 private:
  using Names = std::vector<std::string>;

  bool Exists(const Names& names) const {
    if (names.empty()) return true;
    const auto space = spaces_.find(names[0]);
    return space != spaces_.end() && (names.size() < 2 || space->second.contains(names[1])) &&
           (names.size() < 3 || std::ranges::contains(kFiles, names[2]));
  }

  Stat StatAt(Inode inode) const {
    return {
        inode,
        places_.at(inode - kTopInode).size() == 3 ? mode_t{S_IFREG | 0444} : mode_t{S_IFDIR | 0555},
        0, NowNs()};
  }

  Result<Stat> Child(Inode folder, std::string_view name) {
    Names names = places_.at(folder - kTopInode);
    names.emplace_back(name);
    if (!Exists(names)) return Errno(ENOENT);
    const auto [found, is_new] = inodes_.try_emplace(names, kTopInode + places_.size());
    if (is_new) places_.push_back(std::move(names));
    return StatAt(found->second);
  }

  const std::string bucket_;
  std::mutex mutex_;
  client::Client client_;
  int64_t fresh_until_ms_ = 0;
  std::map<std::string, std::map<std::string, wire::TableRef>> spaces_;
  std::vector<Names> places_{Names()};  // By inode.
  std::map<Names, Inode> inodes_;
};

}  // namespace

Result<std::unique_ptr<FileSystem>> OpenTables(const client::Endpoint& endpoint,
                                               std::string_view bucket) {
  auto files = std::make_unique<TableFiles>(endpoint, bucket);
  FIRN_TRY(files->Refresh());
  return files;
}

}  // namespace firn::mount
