#pragma once

#include "formats/source.h"

namespace arrow::util {
class Decompressor;
}

namespace firn::formats {

// A file's bytes from its start, unpacked if it is in gzip or zstd.
class ByteStream {
 public:
  static Result<ByteStream> Open(Object file);

  // Up to `size` more; none only at the end.
  Result<std::string> Next(int64_t size);
  // As Next. Returns how many bytes it has added.
  Result<int64_t> AppendTo(std::string& text, int64_t size);
  bool is_packed() const { return unpacker_ != nullptr; }
  // How much of the file itself has been read.
  int64_t position() const { return position_; }

 private:
  // These return how much of `out` they have filled.
  Result<int64_t> ReadRaw(std::span<char> out);
  Result<int64_t> Unpack(std::span<char> out);

  Object file_;
  int64_t position_ = 0;
  std::shared_ptr<arrow::util::Decompressor> unpacker_;
  std::string packed_;
  size_t unpacked_ = 0;
};

}  // namespace firn::formats
