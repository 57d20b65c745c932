#include "cli/commands/inputs.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

#include <set>

#include "base/text.h"
#include "formats/shared_files.h"
#include "storage/s3_store.h"
#include "storage/s3_uri.h"

namespace firn::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWildcards = "*?[";
constexpr std::string_view kDataEndings[] = {".csv",    ".tsv",     ".tab", ".json", ".jsonl",
                                             ".ndjson", ".parquet", ".pq",  ".orc"};
constexpr int64_t kS3PieceBytes = 16 * kMiB;

bool Matches(std::span<const std::string_view> pattern, std::span<const std::string_view> path) {
  if (pattern.empty() || path.empty()) return pattern.empty() && path.empty();
  if (pattern[0] == "**")
    return pattern.size() == 1 || Matches(pattern.subspan(1), path) ||
           Matches(pattern, path.subspan(1));
  return fnmatch(std::string(pattern[0]).c_str(), std::string(path[0]).c_str(), FNM_PERIOD) == 0 &&
         Matches(pattern.subspan(1), path.subspan(1));
}

// The folder before a pattern's first wildcard, with its slash.
std::string FixedPart(const std::string& pattern) {
  return pattern.substr(0, pattern.rfind('/', pattern.find_first_of(kWildcards)) + 1);
}

Failure PartOfTable(const std::string& path) {
  return Unsupported(
      "{} is part of a table, whose files may hold deleted rows; export its rows, and load those",
      path);
}

// Whether `folder` holds a Delta or Hudi table, or is a partition's folder in one.
bool IsInTable(Path folder, const std::function<bool(const Path&)>& is_folder) {
  for (;; folder = folder.parent_path()) {
    if (is_folder(folder / "_delta_log") || is_folder(folder / ".hoodie")) return true;
    if (!folder.filename().string().contains('=')) return false;
  }
}

Status CheckOutsideTables(const Path& path) {
  const auto is_folder = [](const Path& each) {
    std::error_code error;
    return fs::is_directory(each, error);
  };
  return IsInTable(path.parent_path(), is_folder) ? PartOfTable(path) : Status();
}

class Finder {
 public:
  Status Add(const std::string& path) {
    const size_t before = inputs.files.size();
    if (path == "-") return AddStream("stdin", STDIN_FILENO);
    const auto uri = storage::S3Uri::Parse(path);
    FIRN_TRY(uri ? AddFromS3(uri->bucket, uri->key) : AddLocal(path));
    if (inputs.files.size() > before) return {};
    return NotFound(
        "{} names no file of data; firn takes .csv, .tsv, .json, .jsonl, .parquet and .orc from a "
        "folder",
        path);
  }

  Inputs inputs;

 private:
  Status Push(std::string name, int64_t size, http::Response::ReadAt read) {
    inputs.files.push_back({std::move(name), size, std::move(read)});
    return formats::CheckFileCount(inputs.files.size());
  }

  // For the file that is pushed next.
  void Share(std::shared_ptr<const File> file) {
    if (inputs.shared.size() < formats::kMaxSharedFiles && formats::IsWorthSharing(file->fd()))
      inputs.shared[inputs.files.size()] = std::move(file);
  }

  // Whether a file that lies `below` a folder or a pattern's fixed part is one of data.
  Result<bool> IsWanted(const std::string& folder, const std::string& below,
                        const std::string& pattern) {
    const std::vector<std::string_view> steps = Split(below, '/');
    if (std::ranges::contains(steps, "_delta_log") || std::ranges::contains(steps, ".hoodie") ||
        below.ends_with(".metadata.json"))
      return PartOfTable(folder + below);
    // Such as Spark's _temporary, which holds what was never committed.
    const auto is_hidden = [&](std::string_view step) {
      return (step.starts_with('.') || (step.starts_with('_') && !step.contains('='))) &&
             step != "." && step != ".." && !pattern.contains(step);
    };
    if (below.empty() || below.ends_with('/') || std::ranges::any_of(steps, is_hidden))
      return false;
    if (!pattern.empty()) return Matches(Split(pattern, '/'), steps);
    Path name = Lower(below);
    if (name.extension() == ".gz" || name.extension() == ".zst") name.replace_extension();
    // Hive and Hadoop number their files, and give them no ending.
    const bool is_numbered = !name.has_extension() && name.filename().string().contains('0');
    if (is_numbered || std::ranges::contains(kDataEndings, name.extension().string())) return true;
    if (inputs.notices.size() < 10)
      inputs.notices.push_back(
          fmt::format("{}{}: passed over, going by its name; name it to load it", folder, below));
    return false;
  }

  Status AddLocal(const std::string& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status)) return AddFolder(path.ends_with('/') ? path : path + '/', "");
    if (fs::exists(status) || path.find_first_of(kWildcards) == std::string::npos)
      return AddFile(path);
    if (path.contains("**")) return AddFolder(FixedPart(path), path.substr(FixedPart(path).size()));
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
    glob(path.c_str(), 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): only with ~.
    for (const std::string each : std::span(found.gl_pathv, found.gl_pathc)) {
      const std::string below = each.substr(FixedPart(path).size());
      if (!FIRN_TRY(IsWanted(FixedPart(path), below, path.substr(FixedPart(path).size()))))
        continue;
      FIRN_TRY(CheckOutsideTables(each));
      FIRN_TRY(fs::is_directory(each, error) ? AddFolder(each + '/', "") : AddFile(each));
    }
    return {};
  }

  Status AddFolder(const std::string& folder, const std::string& pattern) {
    const std::string root = folder.empty() ? "./" : folder;
    FIRN_TRY(CheckOutsideTables(root));
    std::set<std::string> found;
    std::error_code error;
    for (fs::recursive_directory_iterator
             at(root, fs::directory_options::follow_directory_symlink, error),
         end;
         !error && at != end; at.increment(error)) {
      if (!at->is_directory(error)) found.insert(at->path().string().substr(root.size()));
    }
    if (error) return Invalid("cannot list {}: {}", root, error.message());
    for (const std::string& below : found) {
      if (FIRN_TRY(IsWanted(folder, below, pattern))) FIRN_TRY(AddFile(folder + below));
    }
    return {};
  }

  Status AddFile(const std::string& path) {
    const auto file = std::make_shared<File>(FIRN_TRY(File::Open(path, O_RDONLY)));
    if (!fs::is_regular_file(path)) return AddStream(path, file->fd());
    const int64_t size = FIRN_TRY(file->Size());
    Share(file);
    // Open only while it is sent, since there may be thousands.
    const auto open = std::make_shared<std::optional<File>>();
    return Push(path, size, [open, path, size](int64_t offset, std::span<char> out) -> Status {
      if (!*open) *open = FIRN_TRY(File::Open(path, O_RDONLY));
      FIRN_TRY((*open)->ReadAt(offset, out));
      if (offset + std::ssize(out) < size) return {};
      if (FIRN_TRY((*open)->Size()) != size)
        return Invalid("{} is still being written; load it when it is complete", path);
      *open = std::nullopt;
      return {};
    });
  }

  Status AddStream(const std::string& name, int fd) {
    const std::shared_ptr<storage::ScratchFile> copy =
        FIRN_TRY(storage::ScratchFile::Create(fs::temp_directory_path(), 0600));
    unlink(copy->file().path().c_str());
    std::string piece(kMiB, '\0');
    for (ssize_t size = 1; size != 0;) {
      size = read(fd, piece.data(), piece.size());
      if (size < 0 && errno != EINTR) return FileError("read", name);
      if (size > 0) FIRN_TRY(copy->file().Write(std::string_view(piece).substr(0, size)));
    }
    Share({copy, &copy->file()});
    return Push(name, FIRN_TRY(copy->file().Size()), [copy](int64_t offset, std::span<char> out) {
      return copy->file().ReadAt(offset, out);
    });
  }

  Status AddFromS3(const std::string& bucket, const std::string& key) {
    const std::shared_ptr<storage::ObjectStore> store =
        storage::S3Bucket(bucket, "", {.is_foreign = true});
    const std::string root = fmt::format("s3://{}/", bucket);
    const auto advised = [&](const Error& error) {
      return Invalid("cannot read {}{}: {}; check AWS_ENDPOINT_URL, AWS_REGION and the AWS keys",
                     root, key, error);
    };
    const bool is_pattern = key.find_first_of(kWildcards) != std::string::npos;
    const bool is_folder = key.empty() || key.ends_with('/');
    if (!is_folder) {
      const Result<storage::ObjectInfo> info = store->Head(key);
      if (info) return AddObject(store, root, *info);
      if (!is_pattern && !Is(info, ErrorKind::kNotFound)) return advised(info.error());
    }
    std::string folder = is_folder ? key : key + '/';
    if (is_pattern) folder = FixedPart(key);
    const auto has_folder = [&](const Path& each) {
      const auto below = store->List(each.string() + '/', "", 1);
      return below && !below->empty();
    };
    if (IsInTable(Path(folder).parent_path(), has_folder)) return PartOfTable(root + key);
    for (std::string after;;) {
      const auto page = store->List(
          is_pattern ? key.substr(0, key.find_first_of(kWildcards)) : folder, after, 1000);
      if (!page) return advised(page.error());
      if (page->empty()) return {};
      for (const storage::ObjectInfo& each : *page) {
        if (FIRN_TRY(IsWanted(root + folder, each.key.substr(folder.size()),
                              is_pattern ? key.substr(folder.size()) : "")))
          FIRN_TRY(AddObject(store, root, each));
      }
      after = page->back().key;
    }
  }

  Status AddObject(const std::shared_ptr<storage::ObjectStore>& store, const std::string& root,
                   const storage::ObjectInfo& info) {
    struct Reading {
      std::shared_ptr<storage::ObjectReader> object;
      std::string piece;
      int64_t start = 0;
    };
    return Push(root + info.key, info.size,
                [store, info, now = std::make_shared<Reading>()](int64_t offset,
                                                                 std::span<char> out) -> Status {
                  if (!now->object) now->object = FIRN_TRY(store->Open(info.key));
                  if (now->object->info().size != info.size)
                    return Invalid("{} was replaced meanwhile; load it again", info.key);
                  if (offset < now->start ||
                      offset + std::ssize(out) > now->start + std::ssize(now->piece)) {
                    now->start = offset;
                    now->piece.resize(
                        std::min(std::max(kS3PieceBytes, std::ssize(out)), info.size - offset));
                    FIRN_TRY(now->object->ReadAt(offset, now->piece));
                  }
                  now->piece.copy(out.data(), out.size(), offset - now->start);
                  if (offset + std::ssize(out) == info.size) std::string().swap(now->piece);
                  return {};
                });
  }
};

}  // namespace

Result<Inputs> FindInputs(std::span<const std::string> paths) {
  Finder finder;
  for (const std::string& path : paths) FIRN_TRY(finder.Add(path));
  return std::move(finder.inputs);
}

Result<std::string> TextOfFile(const std::string& file, int64_t most_bytes) {
  const File opened = FIRN_TRY(File::Open(file == "-" ? "/dev/stdin" : file, O_RDONLY));
  std::string text(most_bytes + 1, '\0');
  size_t size = 0;
  for (ssize_t got = 1; got > 0 && size < text.size(); size += got) {
    got = read(opened.fd(), text.data() + size, text.size() - size);
    if (got < 0) return FileError("read", file);
  }
  if (std::cmp_greater(size, most_bytes))
    return TooLarge("{} passes the limit of {}", file, FormatSize(most_bytes));
  text.resize(size);
  return text.starts_with(kByteOrderMark) ? text.substr(3) : text;
}

Path StateFolder() {
  if (const Path given = Environment("XDG_STATE_HOME"); !given.empty()) return given / "firn";
  const Path home = Environment("HOME");
  return home.empty() ? home : home / ".local/state/firn";
}

std::string AbsolutePlace(const std::string& place) {
  if (place.empty() || place.contains("://") || place.starts_with("file:")) return place;
  return std::filesystem::absolute(place).lexically_normal().string();
}

}  // namespace firn::cli
