#pragma once

#include <memory>

#include "base/file.h"
#include "base/result.h"

namespace firn::storage {

// A file with a fresh name, which is removed when it is dropped.
class ScratchFile {
 public:
  static Result<std::unique_ptr<ScratchFile>> Create(const Path& folder, int mode = 0644);
  explicit ScratchFile(File file) : file_(std::move(file)) {}
  ~ScratchFile();

  const File& file() const { return file_; }

 private:
  File file_;
};

// Makes the folder, or empties it of what a crash left.
Status ResetScratchFolder(const Path& folder);

}  // namespace firn::storage
