// A command on the server's machine hands over its open files, which spares their upload and the
// server's copy. The descriptors travel over a Unix socket, so the server reads only what the
// command has opened itself, and is never given a path.
#pragma once

#include <map>
#include <thread>

#include "base/file.h"
#include "formats/spool.h"

namespace firn::formats {

// The field of a load's options that has the ticket.
inline constexpr std::string_view kSharedFilesField = "shared_files";
inline constexpr size_t kMaxSharedFiles = 128;

// By their positions among the load's files.
using SharedFiles = std::map<size_t, std::shared_ptr<const File>>;

// Whether it is a large, regular file without locks, and on a local disk, where no read hangs.
bool IsWorthSharing(int fd);

// The command's end. While it lasts, it gives the files to whoever shows the ticket's secret, and
// shows the ticket's proof in return.
class FileOffer {
 public:
  static Result<std::unique_ptr<FileOffer>> Start(SharedFiles files);
  ~FileOffer() { End(); }

  const JsonObject& ticket() const { return ticket_; }
  // Returns whether the server may have taken the files. If not, it has loaded nothing.
  bool End();

 private:
  void Serve(std::string_view secret, const std::string& proof);

  SharedFiles files_;
  JsonObject ticket_;
  Descriptor listener_;
  bool is_taken_ = false;
  std::jthread thread_;
};

// The server's end. The offered files take the places of the empty ones that were uploaded for
// them. Their reads fail once they have changed. kInvalid if the command is out of reach.
Status TakeSharedFiles(const Json& ticket, std::span<Input> inputs);

}  // namespace firn::formats
