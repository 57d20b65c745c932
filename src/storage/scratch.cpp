#include "storage/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/ids.h"

namespace firn::storage {

Result<std::unique_ptr<ScratchFile>> ScratchFile::Create(const Path& folder, int mode) {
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
