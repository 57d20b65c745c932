#include "api/s3/aws_chunked.h"

namespace firn::api::s3 {
namespace {

constexpr size_t kMaxLineBytes = 1024;
constexpr int kMaxTrailerLines = 16;

Failure Malformed(std::string_view why) {
  return Coded("IncompleteBody", Invalid("the aws-chunked body is malformed: {}", why));
}

}  // namespace

Result<std::optional<std::string>> AwsChunkedReader::ReadLine() {
  std::string line;
  while (true) {
    if (unread_.empty()) unread_ = FIRN_TRY(encoded_.Next());
    if (unread_.empty()) return line.empty() ? std::nullopt : std::optional(std::move(line));
    const bool ends = unread_.contains('\n');
    const auto [before, after] = Cut(unread_, '\n');
    if (line.size() + before.size() > kMaxLineBytes) return Malformed("a line is too long");
    line += before;
    unread_ = after;
    if (ends) return std::string(Trim(line));
  }
}

Status AwsChunkedReader::BeginChunk() {
  const std::optional<std::string> line = FIRN_TRY(ReadLine());
  if (!line) return Malformed("it ends before its last chunk");
  const auto [size, extension] = Cut(*line, ';');
  left_in_chunk_ = ParseInt(size, 16).value_or(-1);
  if (left_in_chunk_ < 0) return Malformed("a chunk does not start with its size");
  signature_ = Cut(extension, '=').second;
  in_chunk_ = true;
  return {};
}

Status AwsChunkedReader::EndChunk() {
  in_chunk_ = false;
  if (!verifier_) return {};
  const std::string hash = std::exchange(chunk_hash_, Digest(DigestKind::kSha256)).Finish();
  return verifier_->CheckChunk(Hex(hash), signature_);
}

Status AwsChunkedReader::ReadTrailers() {
  std::string signed_text;
  std::string signature;
  for (int count = 0; const auto line = FIRN_TRY(ReadLine()); ++count) {
    if (count == kMaxTrailerLines) return Malformed("it goes on after its last chunk");
    if (line->empty()) continue;
    const auto [name, value] = Cut(*line, ':');
    if (EqualsIgnoringCase(name, "x-amz-trailer-signature")) {
      signature = Trim(value);
    } else {
      trailers_.Add(Lower(name), Trim(value));
      signed_text += fmt::format("{}:{}\n", Lower(name), Trim(value));
    }
  }
  return verifier_ && !signed_text.empty() ? verifier_->CheckTrailer(signed_text, signature)
                                           : Status();
}

Result<std::string_view> AwsChunkedReader::Next() {
  if (ended_) return "";
  if (left_in_chunk_ == 0) {
    if (in_chunk_) {
      FIRN_TRY(EndChunk());
      if (FIRN_TRY(ReadLine()) != "") return Malformed("a chunk is not of the size it states");
    }
    FIRN_TRY(BeginChunk());
    if (left_in_chunk_ == 0) {
      FIRN_TRY(EndChunk());
      FIRN_TRY(ReadTrailers());
      ended_ = true;
      return "";
    }
  }
  if (unread_.empty()) unread_ = FIRN_TRY(encoded_.Next());
  if (unread_.empty()) return Malformed("it ends inside a chunk");
  const std::string_view piece = unread_.substr(0, left_in_chunk_);
  unread_.remove_prefix(piece.size());
  left_in_chunk_ -= std::ssize(piece);
  if (verifier_) chunk_hash_.Update(piece);
  return piece;
}

}  // namespace firn::api::s3
