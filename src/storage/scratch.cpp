#include "storage/scratch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/ids.h"

namespace firn::storage {

Result<std::unique_ptr<ScratchFile>> ScratchFile::Create(const Path& folder, int mode) {
  mkdir(folder.c_str(), 0777);  // A failure shows below.
  return std::make_unique<ScratchFile>(
      FIRN_TRY(File::Open(folder / RandomIds().Uuid(), O_RDWR | O_CREAT | O_EXCL, mode)));
}

ScratchFile::~ScratchFile() { unlink(file_.path().c_str()); }

Status ResetScratchFolder(const Path& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  return MakeFolders(folder);
}

}  // namespace firn::storage
