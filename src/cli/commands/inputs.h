#pragma once

#include <map>

#include "base/file.h"
#include "base/units.h"
#include "http/client.h"

namespace firn::cli {

struct Inputs {
  std::vector<http::FormFile> files;
  // By position, those of `files` that a server on this machine can read in place.
  std::map<size_t, std::shared_ptr<const File>> shared;
  std::vector<std::string> notices;
};

// Each of `paths` is a file, a folder or a glob, here or on s3://, or "-" for stdin. What can be
// read only once is read to its end now: whatever writes it may need the data folder too.
Result<Inputs> FindInputs(std::span<const std::string> paths);

// All of a small file, or of stdin for "-", without a byte-order mark.
Result<std::string> TextOfFile(const std::string& file, int64_t most_bytes = kMiB);

// Where firn keeps this user's history and logs. Empty if there is no such place.
Path StateFolder();

// A path as the server needs it. A URL stays as it is.
std::string AbsolutePlace(const std::string& place);

}  // namespace firn::cli
