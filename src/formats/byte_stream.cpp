#include "formats/byte_stream.h"

#include <isa-l/igzip_lib.h>

#include <arrow/util/compression.h>

namespace firn::formats {
namespace {

using table::FromArrow;

// ISA-L inflates much faster than the zlib behind Arrow's codec.
class Inflater final : public arrow::util::Decompressor {
 public:
  Inflater() { std::ignore = Reset(); }

  arrow::Status Reset() override {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
    isal_gzip_header_init(&header_);
    has_header_ = false;
    return arrow::Status::OK();
  }

  arrow::Result<DecompressResult> Decompress(int64_t input_len, const uint8_t* input,
                                             int64_t output_len, uint8_t* output) override {
    state_.next_in = const_cast<uint8_t*>(input);
    state_.avail_in = static_cast<uint32_t>(input_len);
    state_.next_out = output;
    state_.avail_out = static_cast<uint32_t>(output_len);
    // The header is read apart, since isal_inflate forgets one that comes in two pieces.
    int code = has_header_ ? ISAL_DECOMP_OK : isal_read_gzip_header(&state_, &header_);
    has_header_ = code == ISAL_DECOMP_OK;
    if (has_header_) code = isal_inflate(&state_);
    if (code < 0) {
      return arrow::Status::IOError(code == ISAL_INCORRECT_CHECKSUM ? "its gzip checksum is wrong"
                                                                    : "its gzip data is invalid");
    }
    return DecompressResult{input_len - state_.avail_in, output_len - state_.avail_out, false};
  }

  bool IsFinished() override { return state_.block_state == ISAL_BLOCK_FINISH; }

 private:
  inflate_state state_{};
  isal_gzip_header header_{};
  bool has_header_ = false;
};

}  // namespace

Result<ByteStream> ByteStream::Open(Object file) {
  ByteStream stream;
  stream.file_ = std::move(file);
  const std::string start = FIRN_TRY(stream.Next(4));
  stream.position_ = 0;
  if (start.starts_with("\x1f\x8b")) stream.unpacker_ = std::make_shared<Inflater>();
  // The second is a frame to be skipped, with which parallel packers start.
  if (start == "\x28\xb5\x2f\xfd" || start == "\x50\x2a\x4d\x18") {
    const auto codec = FIRN_TRY(FromArrow(arrow::util::Codec::Create(arrow::Compression::ZSTD)));
    stream.unpacker_ = FIRN_TRY(FromArrow(codec->MakeDecompressor()));
  }
  return stream;
}

Result<std::string> ByteStream::Next(int64_t size) {
  std::string bytes;
  FIRN_TRY(AppendTo(bytes, size));
  return bytes;
}

Result<int64_t> ByteStream::AppendTo(std::string& text, int64_t size) {
  const size_t before = text.size();
  text.resize_and_overwrite(before + size, [&](char*, size_t) { return before + size; });
  const std::span<char> room = std::span(text).subspan(before);
  Result<int64_t> added = unpacker_ ? Unpack(room) : ReadRaw(room);
  text.resize(before + added.value_or(0));
  return added;
}

Result<int64_t> ByteStream::ReadRaw(std::span<char> out) {
  const int64_t count = std::min(std::ssize(out), file_->info().size - position_);
  FIRN_TRY(file_->ReadAt(position_, out.first(count)));
  position_ += count;
  return count;
}

Result<int64_t> ByteStream::Unpack(std::span<char> out) {
  const int64_t size = std::ssize(out);
  int64_t filled = 0;
  while (filled < size) {
    if (unpacked_ == packed_.size()) {
      packed_.resize(256 * kKiB);
      packed_.resize(FIRN_TRY(ReadRaw(packed_)));
      unpacked_ = 0;
    }
    // Files that were joined with cat are one.
    if (unpacker_->IsFinished() && packed_.empty()) break;
    if (unpacker_->IsFinished()) FIRN_TRY(FromArrow(unpacker_->Reset()));
    const auto step = FIRN_TRY(Within(
        "it is damaged", FromArrow(unpacker_->Decompress(
                             static_cast<int64_t>(packed_.size() - unpacked_),
                             reinterpret_cast<const uint8_t*>(packed_.data()) + unpacked_,
                             size - filled, reinterpret_cast<uint8_t*>(out.data()) + filled))));
    if (step.bytes_read == 0 && step.bytes_written == 0 && !unpacker_->IsFinished())
      return Invalid("its packed data is cut short; copy the file again");
    unpacked_ += step.bytes_read;
    filled += step.bytes_written;
  }
  return filled;
}

}  // namespace firn::formats
