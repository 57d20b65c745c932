#include "formats/shared_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <ranges>

#include "base/ids.h"
#include "base/text.h"

namespace firn::formats {
namespace {

constexpr int64_t kLeastSharedBytes = kMiB;
constexpr int64_t kZfsMagic = 0x2fc12fc1;
constexpr int64_t kLocalFileSystems[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                         F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC,
                                         kZfsMagic};

// No call on it waits for long.
Descriptor WithTimeouts(int fd) {
  const timeval limit{.tv_sec = 5};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(fd, SOL_SOCKET, option, &limit, sizeof limit);
  return Descriptor(fd);
}

// Calls bind or connect with a name in Linux's abstract namespace, which leaves no file behind. The
// prefix keeps a ticket from naming another program's socket.
bool UseAddress(decltype(&connect) call, const Descriptor& socket, std::string_view uuid) {
  const std::string name = fmt::format("firn-load-{}", uuid);
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size)) == 0;
}

// A text, with room for descriptors beside it.
struct DescriptorMessage {
  DescriptorMessage(std::string own_text, size_t count) : text(std::move(own_text)) {
    header.msg_controllen = CMSG_SPACE(count * sizeof(int));
  }

  std::string text;
  iovec body{text.data(), text.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxSharedFiles * sizeof(int))] = {};
  msghdr header{.msg_iov = &body, .msg_iovlen = 1, .msg_control = control};
};

// None unless they come with the proof. A stranger can listen under the socket's name once the
// command has died, or at the far end of a tunnel, and would load files in the command's name.
std::vector<Descriptor> ReceiveDescriptors(const Descriptor& socket, std::string_view proof) {
  DescriptorMessage message(std::string(proof.size(), '\0'), kMaxSharedFiles);
  std::vector<Descriptor> received;
  if (TEMP_FAILURE_RETRY(recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC)) < 0) return {};
  const cmsghdr* part = CMSG_FIRSTHDR(&message.header);
  if (part == nullptr || part->cmsg_type != SCM_RIGHTS) return {};
  for (size_t at = CMSG_LEN(0); at < part->cmsg_len; at += sizeof(int))
    received.emplace_back(FromLittleEndian<int>({&message.control[at], sizeof(int)}));
  if (!SecretsEqual(message.text, proof)) received.clear();
  return received;
}

class SharedFile final : public storage::ObjectReader {
 public:
  explicit SharedFile(Descriptor file)
      : file_(std::move(file)), version_(Version()), info_{.size = version_[0]} {}

  const storage::ObjectInfo& info() const override { return info_; }

  // The file is read more than once, and its checksum must be that of the rows.
  Status ReadAt(int64_t offset, std::span<char> out) const override {
    if (offset < 0 || offset > info_.size - std::ssize(out))
      return Invalid("an offset is past its end");
    while (!out.empty()) {
      const ssize_t read = TEMP_FAILURE_RETRY(pread(file_.get(), out.data(), out.size(), offset));
      if (read < 0) return Unavailable("it cannot be read: {}", ErrnoText());
      if (read == 0 || Version() != version_)
        return Invalid("it is still being written; load it when it is complete");
      out = out.subspan(read);
      offset += read;
    }
    return {};
  }

 private:
  std::array<int64_t, 3> Version() const {
    struct stat info{};
    fstat(file_.get(), &info);
    return {info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
  }

  const Descriptor file_;
  const std::array<int64_t, 3> version_;
  const storage::ObjectInfo info_;
};

// Stops once nobody else holds the file.
Result<std::string> Sha256Of(const std::weak_ptr<const storage::ObjectReader>& file) {
  Digest digest(DigestKind::kSha256);
  std::string piece(128 * kKiB, '\0');
  for (int64_t offset = 0; const Object held = file.lock(); offset += std::ssize(piece)) {
    piece.resize(std::min(std::ssize(piece), held->info().size - offset));
    if (piece.empty()) return Hex(digest.Finish());
    FIRN_TRY(held->ReadAt(offset, piece));
    digest.Update(piece);
  }
  return Cancelled("the load has ended");
}

}  // namespace

bool IsWorthSharing(int fd) {
  struct statfs system{};
  struct stat info{};
  // To close a file drops the process's locks on it, such as the server's on its own database.
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK &&
         fstatfs(fd, &system) == 0 && std::ranges::contains(kLocalFileSystems, system.f_type) &&
         fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_size >= kLeastSharedBytes;
}

Result<std::unique_ptr<FileOffer>> FileOffer::Start(SharedFiles files) {
  Check(files.size() <= kMaxSharedFiles);
  auto offer = std::make_unique<FileOffer>();
  const std::string uuid = RandomIds().Uuid();
  const std::string secret = Hex(SecretBytes(16));
  const std::string proof = Hex(SecretBytes(16));
  offer->listener_ = Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!UseAddress(bind, offer->listener_, uuid) || listen(offer->listener_.get(), 4) != 0)
    return Unavailable("cannot open a Unix socket: {}", ErrnoText());
  JsonArray positions;
  for (const size_t position : std::views::keys(files)) positions.emplace_back(position);
  offer->ticket_ = {
      {"socket", uuid}, {"secret", secret}, {"proof", proof}, {"positions", positions}};
  offer->files_ = std::move(files);
  offer->thread_ = std::jthread([own = offer.get(), secret, proof] { own->Serve(secret, proof); });
  return offer;
}

bool FileOffer::End() {
  shutdown(listener_.get(), SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
  return is_taken_;
}

// Any user of this machine can find the socket, but only the server has been told the secret.
void FileOffer::Serve(std::string_view secret, const std::string& proof) {
  while (!is_taken_) {
    const Descriptor peer = WithTimeouts(static_cast<int>(
        TEMP_FAILURE_RETRY(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC))));
    if (peer.get() < 0) return;
    std::string shown(secret.size(), '\0');
    if (TEMP_FAILURE_RETRY(recv(peer.get(), shown.data(), shown.size(), 0)) < 0 ||
        !SecretsEqual(shown, secret))
      continue;
    DescriptorMessage message(proof, files_.size());
    cmsghdr* part = CMSG_FIRSTHDR(&message.header);
    part->cmsg_len = CMSG_LEN(files_.size() * sizeof(int));
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    std::vector<int> descriptors;
    for (const auto& file : std::views::values(files_)) descriptors.push_back(file->fd());
    std::memcpy(CMSG_DATA(part), descriptors.data(), descriptors.size() * sizeof(int));
    // The server hangs up without a word if a sandbox or a limit has kept a file from it.
    is_taken_ = sendmsg(peer.get(), &message.header, MSG_NOSIGNAL) > 0 &&
                TEMP_FAILURE_RETRY(recv(peer.get(), shown.data(), 1, 0)) != 0;
  }
}

Status TakeSharedFiles(const Json& ticket, std::span<Input> inputs) {
  const std::string uuid = FIRN_TRY(Get<std::string>(ticket, "socket"));
  FIRN_TRY(ParseUuid(uuid));
  const std::string secret = FIRN_TRY(Get<std::string>(ticket, "secret"));
  const std::string proof = FIRN_TRY(Get<std::string>(ticket, "proof"));
  const auto positions = FIRN_TRY(GetList(ticket, "positions", As<int64_t>));
  const Descriptor command = WithTimeouts(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  std::vector<Descriptor> files;
  if (UseAddress(connect, command, uuid) &&
      send(command.get(), secret.data(), secret.size(), MSG_NOSIGNAL) > 0)
    files = ReceiveDescriptors(command, proof);
  const auto is_usable = [](const Descriptor& file) { return IsWorthSharing(file.get()); };
  const auto is_input = [&](int64_t position) {
    return position >= 0 && position < std::ssize(inputs);
  };
  if (files.size() != positions.size() || !std::ranges::all_of(files, is_usable) ||
      !std::ranges::all_of(positions, is_input) || send(command.get(), "y", 1, MSG_NOSIGNAL) != 1)
    return Invalid("the shared files are out of the server's reach; upload them");
  for (const auto& [position, file] : std::views::zip(positions, files)) {
    Input& input = inputs[position];
    input.bytes = std::make_shared<SharedFile>(std::move(file));
    // Several are hashed side by side when the load compares them.
    input.sha256 = std::async(inputs.size() == 1 ? std::launch::async : std::launch::deferred,
                              Sha256Of, std::weak_ptr(input.bytes));
  }
  return {};
}

}  // namespace firn::formats
