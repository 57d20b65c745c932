#include "streams/file_finder.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"

namespace firn::streams {
namespace {

constexpr std::string_view kLocalScheme = "file://";
constexpr size_t kNamesPerLook = 1000;
constexpr size_t kMostWatches = 4096;

bool MatchesFrom(std::span<const std::string> segments, std::span<const std::string_view> names) {
  if (segments.empty() || names.empty()) return segments.empty() && names.empty();
  const bool is_hidden = names[0].starts_with('.') || names[0].starts_with('_');
  if (segments[0] == "**")
    return MatchesFrom(segments.subspan(1), names) ||
           (!is_hidden && MatchesFrom(segments, names.subspan(1)));
  return (!is_hidden || segments[0][0] == names[0][0]) &&
         fnmatch(segments[0].c_str(), std::string(names[0]).c_str(), 0) == 0 &&
         MatchesFrom(segments.subspan(1), names.subspan(1));
}

}  // namespace

Result<Glob> Glob::Parse(std::string_view text) {
  const std::string uri = FIRN_TRY(storage::NormalUri(text));
  const size_t wildcard = uri.find_first_of("*?[");
  const size_t end = wildcard == std::string::npos ? uri.size() : uri.rfind('/', wildcard);
  if (end <= uri.find("//") + 2)
    return Invalid("--files must name a folder or a bucket before its first wildcard");
  Glob glob;
  glob.root_ = uri.substr(0, end);
  for (const std::string_view segment :
       Split(end == uri.size() ? "**" : std::string_view(uri).substr(end + 1), '/')) {
    if (segment != "**" || glob.segments_.empty() || glob.segments_.back() != "**")
      glob.segments_.emplace_back(segment);
  }
  if (glob.segments_.back() == "**") glob.segments_.emplace_back("*");
  return glob;
}

bool Glob::Matches(std::string_view path) const { return MatchesFrom(segments_, Split(path, '/')); }

bool Glob::MayHold(std::string_view folder) const {
  const std::vector<std::string_view> names = Split(folder, '/');
  for (size_t count = 1; count < segments_.size(); ++count) {
    std::vector<std::string> start(segments_.begin(),
                                   segments_.begin() + static_cast<ptrdiff_t>(count));
    if (start.back() == "**") start.emplace_back("*");
    if (MatchesFrom(start, names)) return true;
  }
  return false;
}

FileFinder::FileFinder(Glob glob)
    : glob_(std::move(glob)),
      folder_(glob_.root().starts_with(kLocalScheme) ? glob_.root().substr(kLocalScheme.size())
                                                     : ""),
      events_(folder_.empty() ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

Result<std::vector<storage::ObjectInfo>> FileFinder::Look(const imports::SourceAccess& access) {
  std::vector<storage::ObjectInfo> found;
  if (folder_.empty()) {
    FIRN_TRY(LookInBucket(access, found));
  } else {
    FIRN_TRY(access.Permit(glob_.root()));
    TakeEvents(found);
    FIRN_TRY(WalkFolder(found));
  }
  return found;
}

Status FileFinder::LookInBucket(const imports::SourceAccess& access,
                                std::vector<storage::ObjectInfo>& found) {
  const auto take_after = [&](const std::string& after) -> Result<std::string> {
    std::vector<storage::ObjectInfo> page =
        FIRN_TRY(access.ListPage(glob_.root(), after, kNamesPerLook));
    std::string next = page.size() < kNamesPerLook ? "" : page.back().key;
    for (storage::ObjectInfo& each : page) {
      if (each.key.ends_with('/') || !glob_.Matches(each.key)) continue;
      last_key_ = std::max(last_key_, each.key);
      each.key = glob_.root() + '/' + each.key;
      found.push_back(std::move(each));
    }
    return next;
  };
  round_after_ = FIRN_TRY(take_after(round_after_));
  if (has_gone_round_ && !round_after_.empty()) FIRN_TRY(take_after(std::string(last_key_)));
  has_gone_round_ = has_gone_round_ || round_after_.empty();
  return {};
}

void FileFinder::AddIfFile(const Path& path, std::vector<storage::ObjectInfo>& found) const {
  struct stat facts{};
  if (!glob_.Matches(path.lexically_relative(folder_).string()) ||
      stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode))
    return;
  const int64_t modified_ms = (facts.st_mtim.tv_sec * 1000) + (facts.st_mtim.tv_nsec / 1'000'000);
  found.push_back({fmt::format("{}{}", kLocalScheme, path.string()), facts.st_size, modified_ms});
}

// Without a watch, as on another machine's disk, the round finds a folder's files.
void FileFinder::Watch(const Path& folder) {
  if (watched_.size() >= kMostWatches) return;
  const int watch =
      inotify_add_watch(events_.get(), folder.c_str(), IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE);
  if (watch >= 0) watched_[watch] = folder;
}

void FileFinder::TakeEvents(std::vector<storage::ObjectInfo>& found) {
  alignas(inotify_event) char bytes[64 * kKiB];
  ssize_t size = 0;
  while (found.size() < 10 * kNamesPerLook &&
         (size = read(events_.get(), bytes, sizeof bytes)) > 0) {
    for (const char* at = bytes; at < bytes + size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(at);
      at += sizeof event + event.len;
      if ((event.mask & IN_IGNORED) != 0) watched_.erase(event.wd);
      if ((event.mask & IN_Q_OVERFLOW) != 0) has_gone_round_ = false;
      const auto folder = watched_.find(event.wd);
      if (folder == watched_.end() || event.len == 0) continue;
      if ((event.mask & IN_ISDIR) != 0) {
        unwalked_.push_front(folder->second / event.name);
      } else {
        AddIfFile(folder->second / event.name, found);
      }
    }
  }
}

Status FileFinder::WalkFolder(std::vector<storage::ObjectInfo>& found) {
  namespace fs = std::filesystem;
  if (walk_ == fs::directory_iterator() && unwalked_.empty()) unwalked_.push_back(folder_);
  std::error_code error;
  for (size_t names = 0; names < kNamesPerLook; ++names) {
    if (walk_ != fs::directory_iterator()) {
      std::error_code vanished;
      if (walk_->is_directory(vanished) && !walk_->is_symlink(vanished)) {
        if (glob_.MayHold(walk_->path().lexically_relative(folder_).string()))
          unwalked_.push_back(walk_->path());
      } else {
        AddIfFile(walk_->path(), found);
      }
      walk_.increment(error);
    } else if (unwalked_.empty()) {
      has_gone_round_ = true;
      break;
    } else {
      const Path next = std::move(unwalked_.front());
      unwalked_.pop_front();
      Watch(next);
      walk_ = fs::directory_iterator(next, error);
      if (error == std::errc::no_such_file_or_directory && next != folder_) continue;
      if (error) return Unavailable("cannot list {}: {}", next.string(), error.message());
    }
  }
  return {};
}

bool IsBeingWritten(std::string_view uri) {
  if (!Consume(uri, kLocalScheme)) return false;
  const Descriptor file(open(std::string(uri).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  // A writer that comes during the lease raises a signal. This one is ignored, and SIGIO is not.
  return fcntl(file.get(), F_SETSIG, SIGURG) == 0 && fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 &&
         errno == EAGAIN;
}

}  // namespace firn::streams
