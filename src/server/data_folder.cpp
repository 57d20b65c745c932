#include "server/data_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/ids.h"
#include "base/text.h"
#include "db/postgres.h"
#include "db/sqlite.h"

namespace firn::server {
namespace {

constexpr size_t kMasterKeyBytes = 32;
constexpr std::chrono::seconds kLockPatience(30);

}  // namespace

std::string DataFolder::Seat() const {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  std::error_code ignored;
  return fmt::format("{}:{}", std::string_view(host),
                     std::filesystem::weakly_canonical(root, ignored).string());
}

bool DataFolder::IsSetUp() const {
  return std::ranges::any_of(
      std::array{Database(), DatabaseUrl(), StorageNote()},
      [](const Path& path) { return ::access(path.c_str(), F_OK) == 0 || errno == EACCES; });
}

Result<std::unique_ptr<db::Database>> DataFolder::OpenDatabase(const std::string& url) const {
  const Result<std::string> file = ReadFile(DatabaseUrl());
  std::string recorded;
  if (!Is(file, ErrorKind::kNotFound)) recorded = Trim(FIRN_TRY(file));
  if (url.empty())
    return recorded.empty() ? db::OpenSqlite(Database()) : db::OpenPostgres(recorded);
  if (recorded.empty() && std::filesystem::exists(Database())) {
    return Invalid(
        "{} keeps its state in SQLite; move that with `firn migrate --db`, or leave out --db",
        root.string());
  }
  return db::OpenPostgres(url);
}

Status DataFolder::RememberDatabase(const std::string& url) const {
  if (url.empty() || Trim(ReadFile(DatabaseUrl()).value_or("")) == url) return {};
  return WriteFile(DatabaseUrl(), url + '\n', 0600);
}

Result<std::string> DataFolder::LoadMasterKey() const {
  if (const std::string given = Environment("FIRN_MASTER_KEY"); !given.empty()) {
    std::string key = FromHex(Trim(given)).value_or("");
    if (key.size() == kMasterKeyBytes) return key;
    return Invalid("FIRN_MASTER_KEY must be {} hex digits, as `openssl rand -hex {}` gives",
                   2 * kMasterKeyBytes, kMasterKeyBytes);
  }
  const Result<std::string> text = ReadFile(MasterKey());
  if (Is(text, ErrorKind::kNotFound)) {
    std::string key = SecretBytes(kMasterKeyBytes);
    FIRN_TRY(WriteFile(MasterKey(), Hex(key) + "\n", 0600));
    return key;
  }
  std::string key = FromHex(Trim(FIRN_TRY(text))).value_or("");
  if (key.size() == kMasterKeyBytes) return key;
  return Invalid("{} is damaged; restore it, or remove it to be given new keys",
                 MasterKey().string());
}

Result<access::KeyPair> DataFolder::ReadRootKeys() const {
  if (Environment("FIRN_MASTER_KEY").empty()) FIRN_TRY(File::Open(MasterKey(), O_RDONLY));
  const auto database = FIRN_TRY(OpenDatabase());
  const access::Keyring keyring(*database, SystemClock(), FIRN_TRY(LoadMasterKey()));
  std::optional<access::KeyPair> keys = FIRN_TRY(keyring.RootKeys());
  if (!keys) return Invalid("{} has no keys yet; run `firn serve` on it", root.string());
  return *std::move(keys);
}

Result<FolderLock::Attempt> FolderLock::Acquire(const DataFolder& folder) {
  FIRN_TRY(MakeFolders(folder.root, 0700));
  File file = FIRN_TRY(File::Open(folder.Lock(), O_RDWR | O_CREAT | O_APPEND, 0600));
  const auto deadline = std::chrono::steady_clock::now() + kLockPatience;
  std::string seen;
  while (!FIRN_TRY(file.TryLock())) {
    // Read twice, since a new holder takes a moment to wipe what a dead one left.
    const std::string holder = ReadFile(folder.Lock()).value_or("");
    if (holder.ends_with('\n') && holder == seen) {
      const auto [pid, rest] = Cut(Trim(holder), ' ');
      const auto [url, pin] = Cut(rest, ' ');
      return Attempt{std::nullopt, std::string(url), std::string(pid), std::string(pin)};
    }
    seen = holder;
    if (std::chrono::steady_clock::now() > deadline) {
      return Unavailable("another firn command is using {}; wait for it to end",
                         folder.root.string());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(seen.empty() ? 50 : 5));
  }
  if (ftruncate(file.fd(), 0) != 0) return FileError("write", folder.Lock());
  return Attempt{FolderLock(std::move(file))};
}

Status FolderLock::Advertise(std::string_view url, std::string_view pin) const {
  return file_.Write(fmt::format("{} {}{}{}\n", getpid(), url, pin.empty() ? "" : " ", pin));
}

}  // namespace firn::server
