#include "formats/text_blocks.h"

#include <iconv.h>
#include <simdjson.h>

#include <condition_variable>
#include <map>

#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"

namespace firn::formats {
namespace {

using namespace std::string_view_literals;

// A block is passed over several times, so it should stay in its core's cache. But each of its
// columns has a fixed cost too, so a wide table's blocks are larger.
constexpr int64_t kBlockBytesPerColumn = 16 * kKiB;
constexpr int64_t kLeastWidth = 32;

constexpr std::pair<std::string_view, const char*> kMarks[] = {{kByteOrderMark, "UTF-8"},
                                                               {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                                               {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                                               {"\xff\xfe", "UTF-16LE"},
                                                               {"\xfe\xff", "UTF-16BE"}};

std::string EncodingOf(std::string_view start, const Options& options) {
  for (const auto& [mark, name] : kMarks) {
    if (start.starts_with(mark)) return name;
  }
  return options.encoding.empty() ? "UTF-8" : options.encoding;
}

}  // namespace

int64_t CountLines(std::string_view text) {
  // Compilers turn a loop of a fixed length that counts in bytes into vector instructions.
  constexpr size_t kRun = 240;
  int64_t count = 0;
  std::string_view rest = text;
  for (; rest.size() >= kRun; rest.remove_prefix(kRun)) {
    uint8_t in_run = 0;
    for (size_t i = 0; i < kRun; ++i) in_run += rest[i] == '\n' ? 1 : 0;
    count += in_run;
  }
  count += std::ranges::count(rest, '\n');
  for (size_t at = text.find('\r'); at != std::string_view::npos; at = text.find('\r', at + 1))
    count += text.substr(at + 1).starts_with('\n') ? 0 : 1;
  return count;
}

size_t WholeLines(std::string_view text) {
  if (text.ends_with('\r')) text.remove_suffix(1);  // Its LF may be yet to come.
  return text.find_last_of("\r\n") + 1;
}

Result<TextBlocks> TextBlocks::Open(Object file, const SourceContext& context) {
  TextBlocks blocks(FIRN_TRY(ByteStream::Open(std::move(file))), context);
  blocks.raw_ = FIRN_TRY(blocks.bytes_.Next(4 * kKiB));
  FIRN_TRY(blocks.UseEncoding(EncodingOf(blocks.raw_, context.options)));
  while (FIRN_TRY(blocks.Peek(4)).starts_with(kByteOrderMark)) blocks.Skip(kByteOrderMark.size());
  return blocks;
}

Status TextBlocks::UseEncoding(const std::string& name) {
  encoding_ = name;
  if (Upper(name) == "UTF-8" || Upper(name) == "UTF8") return {};
  // Suffixes such as //IGNORE would drop what cannot be read.
  iconv_t opened = iconv_open("UTF-8", Upper(name) == "LATIN-1"
                                           ? "LATIN1"
                                           : std::string(firn::Cut(name, '/').first).c_str());
  if (std::bit_cast<intptr_t>(opened) == -1)
    return Invalid("there is no encoding '{}'; name one such as utf-8, windows-1250 or shift_jis",
                   name);
  converter_ = std::shared_ptr<void>(opened, iconv_close);
  return {};
}

Failure TextBlocks::Misencoded() const {
  return Invalid(
      "line {} is not {}; name its encoding with --encoding, such as windows-1252, windows-1250 or "
      "shift_jis, or save it as UTF-8",
      line_ + CountLines(held_), encoding_);
}

Status TextBlocks::Convert() {
  std::string text(raw_.size() * 4, '\0');
  char* in = raw_.data();
  char* out = text.data();
  size_t in_left = raw_.size();
  size_t out_left = text.size();
  const bool stopped = iconv(converter_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX;
  // The rest of a character may be in the next piece.
  const bool invalid = stopped && (errno == EILSEQ || at_end_);
  held_.append(text.data(), out);
  raw_.erase(0, raw_.size() - in_left);
  return invalid ? Misencoded() : Status();
}

Status TextBlocks::CheckUtf8(size_t from) {
  // The last character may be cut, so it waits for the next piece.
  size_t end = held_.size();
  while (!at_end_ && end > from && held_.size() - end < 4) {
    --end;
    if ((held_[end] & 0xc0) != 0x80) break;
  }
  raw_.assign(held_, end);
  held_.resize(end);
  const std::string_view piece = std::string_view(held_).substr(from);
  if (simdjson::validate_utf8(piece)) return {};
  const std::string repaired = RepairUtf8(piece);
  held_.resize(from + (std::ranges::mismatch(piece, repaired).in1 - piece.begin()));
  return Misencoded();
}

Status TextBlocks::Fill(int64_t size) {
  while (std::ssize(held_) < size && !at_end_) {
    const size_t before = held_.size();
    const int64_t wanted = std::clamp<int64_t>(size - std::ssize(held_), 16 * kKiB, 256 * kKiB);
    if (!converter_) held_ += raw_;
    at_end_ = FIRN_TRY(bytes_.AppendTo(converter_ ? raw_ : held_, wanted)) == 0;
    FIRN_TRY(converter_ ? Convert() : CheckUtf8(before));
    if (const size_t zero = held_.find('\0', before); zero != std::string::npos) {
      return Invalid(
          "line {} has a NUL byte, so this is no text, a damaged one, or one that needs "
          "--encoding=utf-16le; firn loads CSV, TSV, JSON, Parquet and ORC",
          line_ + CountLines(std::string_view(held_).substr(0, zero)));
    }
  }
  return {};
}

Result<std::string_view> TextBlocks::Peek(int64_t size) {
  FIRN_TRY(Fill(size));
  return held_;
}

void TextBlocks::Skip(size_t bytes) {
  line_ += CountLines(std::string_view(held_).substr(0, bytes));
  held_.erase(0, bytes);
}

Status TextBlocks::SkipLines(int64_t count) {
  for (const int64_t until = line_ + std::min<int64_t>(count, INT64_MAX / 2);
       line_ < until && !FIRN_TRY(Peek(16 * kKiB)).empty();) {
    const size_t end = std::min(held_.find_first_of("\r\n"), held_.size());
    if (end + 1 >= held_.size() && !at_end_) {
      held_.erase(0, end);
    } else {
      Skip(end + (held_.compare(end, 2, "\r\n") == 0 ? 2 : 1));
    }
  }
  return {};
}

Result<std::optional<TextBlock>> TextBlocks::Next(int64_t size, const Cut& cut) {
  for (;; size *= 2) {
    FIRN_TRY(Fill(size));
    if (held_.empty()) return std::nullopt;
    const bool last = at_end_ && std::ssize(held_) <= size;
    const size_t whole = last ? held_.size() : cut(std::string_view(held_).substr(0, size));
    if (whole > 0) {
      // The smaller part is copied.
      TextBlock block{.first_line = line_};
      if (whole < held_.size() / 2) {
        block.text = held_.substr(0, whole);
        held_.erase(0, whole);
      } else {
        block.text = std::exchange(held_, held_.substr(whole));
        block.text.resize(whole);
      }
      block.lines = CountLines(block.text);
      line_ += block.lines;
      return block;
    }
    if (size >= kMaxRecordBytes) {
      return TooLarge(
          "the record on line {} passes the limit of {}; see whether a quote or bracket there is "
          "not closed",
          line_, FormatSize(kMaxRecordBytes));
    }
  }
}

Status TextBlocks::ForEach(size_t columns, bool is_in_lines, const Cut& cut, const Work& work) {
  const Resources& resources = context_->resources;
  const int64_t width = std::max<int64_t>(kLeastWidth, static_cast<int64_t>(columns));
  const int64_t room = std::max(resources.memory / 64 / resources.threads, 16 * kKiB);
  const int64_t size = std::min(room, width * kBlockBytesPerColumn);
  // A short record still takes room in every column.
  const int64_t safe_size = std::max(std::min(size, 2 * kMiB) * kLeastWidth / width, 16 * kKiB);
  const auto next_size = [&]() -> Result<int64_t> {
    if (size == safe_size || !is_in_lines) return safe_size;
    return CountLines(FIRN_TRY(Peek(size)).substr(0, size)) * width <= size ? size : safe_size;
  };
  const int64_t most_waiting_bytes = std::min(room, 8 * size) * resources.threads;
  struct Worked {
    std::unique_ptr<TextBlock> block;  // Null after the last.
    Result<std::function<Status()>> deliver;
    int64_t position = 0;
    int64_t bytes = 0;
  };
  std::mutex reading;
  int64_t tickets = 0;
  std::mutex finishing;
  std::condition_variable delivered;
  // Blocks wait here for their turn, by ticket, so that their threads can go on.
  std::map<int64_t, Worked> waiting;
  int64_t waiting_bytes = 0;
  int64_t turn = 0;
  Status outcome;
  const auto step = [&] {
    std::unique_lock read_lock(reading);
    const int64_t ticket = tickets++;
    Worked own;
    own.deliver = Catching(ErrorKind::kInternal, [&]() -> Result<std::function<Status()>> {
      held_.reserve(size + 32 * kKiB);
      std::optional<TextBlock> block = FIRN_TRY(Next(FIRN_TRY(next_size()), cut));
      own.position = bytes_.position();
      read_lock.unlock();
      if (!block) return nullptr;
      // About what its rows will take.
      own.bytes = std::max(std::ssize(block->text), is_in_lines ? block->lines * width : size);
      own.block = std::make_unique<TextBlock>(*std::move(block));
      return work(*own.block);
    });
    if (read_lock) read_lock.unlock();
    const bool goes_on = own.block && own.deliver;

    std::unique_lock lock(finishing);
    waiting_bytes += own.bytes;
    waiting.emplace(ticket, std::move(own));
    // A block that is being delivered has left `waiting`, so one thread delivers at a time.
    while (outcome && waiting.contains(turn)) {
      const Worked next = std::move(waiting.extract(turn).mapped());
      lock.unlock();
      Status result = Catching(ErrorKind::kInternal, [&]() -> Status {
        if (!next.deliver) return Failure(next.deliver.error());
        if (*next.deliver) FIRN_TRY((*next.deliver)());
        return context_->progress(next.position);
      });
      lock.lock();
      outcome = std::move(result);
      waiting_bytes -= next.bytes;
      ++turn;
      delivered.notify_all();
    }
    delivered.wait(lock, [&] { return !outcome || waiting_bytes <= most_waiting_bytes; });
    return outcome && goes_on;
  };
  FIRN_TRY(Fill(size));
  const int threads = at_end_ ? 1 : resources.threads;
  FIRN_TRY(ParallelFor(threads, threads, [&](size_t) {
    while (step()) continue;
    return Status();
  }));
  return outcome;
}

}  // namespace firn::formats
