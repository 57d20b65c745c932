#pragma once

#include "formats/byte_stream.h"

namespace firn::formats {

inline constexpr int64_t kMaxRecordBytes = 64 * kMiB;

// LF, CRLF and CR each end a line.
int64_t CountLines(std::string_view text);
// How much of `text` is whole lines.
size_t WholeLines(std::string_view text);

struct TextBlock {
  std::string text;
  int64_t first_line = 1;
  int64_t lines = 0;  // How many end in it.
};

// A text file as UTF-8, in blocks of whole records. Its byte-order mark names its encoding, or else
// the options do, or else it is UTF-8.
class TextBlocks {
 public:
  // Says how much of some text is whole records. The last block has all that is left.
  using Cut = std::function<size_t(std::string_view)>;
  // Does the work on a block, and returns what must be done with its result in the file's order.
  using Work = std::function<Result<std::function<Status()>>(TextBlock&)>;

  // `context` must outlive it.
  static Result<TextBlocks> Open(Object file, const SourceContext& context);

  // The start of what is left, which stays in place. It has `size` bytes or more, if the file has.
  Result<std::string_view> Peek(int64_t size);
  bool is_all_held() const { return at_end_; }
  void Skip(size_t bytes);
  Status SkipLines(int64_t count);
  int64_t line() const { return line_; }

  // Works on the blocks side by side. Each record will take room in that many `columns`.
  // `is_in_lines` says that no line has more than one record.
  Status ForEach(size_t columns, bool is_in_lines, const Cut& cut, const Work& work);

 private:
  TextBlocks(ByteStream bytes, const SourceContext& context)
      : bytes_(std::move(bytes)), context_(&context) {}

  Status UseEncoding(const std::string& name);
  Status Fill(int64_t size);
  Status CheckUtf8(size_t from);
  Status Convert();
  Failure Misencoded() const;
  Result<std::optional<TextBlock>> Next(int64_t size, const Cut& cut);

  ByteStream bytes_;
  const SourceContext* context_;
  std::string encoding_;
  std::shared_ptr<void> converter_;  // Null for UTF-8.
  std::string raw_;                  // Read, but not yet converted or checked.
  std::string held_;
  int64_t line_ = 1;
  bool at_end_ = false;
};

}  // namespace firn::formats
