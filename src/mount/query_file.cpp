#include "mount/query_file.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace firn::mount {
namespace {

// How far the query runs ahead of the reader, and how much is kept behind it.
constexpr int64_t kWindowBytes = 4 * kMiB;

// For a line of the API's answer in JSON lines.
std::string RowIn(std::string_view line) {
  if (!Consume(line, R"({"row":)")) return "";
  return std::string(line.substr(0, line.size() - 1)) + '\n';
}

class QueryFile final : public OpenFile {
 public:
  QueryFile(const client::Endpoint& endpoint, std::string_view bucket, std::string sql,
            RowFormat format)
      : client_(endpoint, bucket),
        thread_([this, sql = std::move(sql), format](const std::stop_token& stop) {
          Run(stop, sql, format);
        }) {}

  bool IsDirect() const override { return true; }

  Status Read(int64_t offset, int64_t size, const Take& take) override {
    std::unique_lock lock(mutex_);
    wanted_ = offset;
    changed_.notify_all();
    // As much as was asked for, since some programs take a short read of a file for its end.
    changed_.wait(lock, [&] { return outcome_ || end() >= offset + size; });
    if (offset < start_) return Errno(ESPIPE);
    if (outcome_ && !*outcome_ && end() < offset + size)
      return Unavailable("{}", outcome_->error());
    const std::string_view piece =
        std::string_view(text_).substr(std::min(offset, end()) - start_, size);
    take({&piece, 1});
    return {};
  }

 private:
  int64_t end() const { return start_ + std::ssize(text_); }

  void Run(const std::stop_token& stop, const std::string& sql, RowFormat format) {
    const auto check = [&] {
      return stop.stop_requested() ? Cancelled("the file was closed") : Status();
    };
    const auto take = [&](std::string_view text) -> Status {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [&] { return end() < wanted_ + kWindowBytes; });
      if (const int64_t behind = std::min(wanted_, end()) - start_; behind > 2 * kWindowBytes) {
        text_.erase(0, behind - kWindowBytes);
        start_ += behind - kWindowBytes;
      }
      text_ += text;
      // Waking the reader for each row would cost more than the row.
      if (end() / (4 * kKiB) != (end() - std::ssize(text)) / (4 * kKiB)) changed_.notify_all();
      return check();
    };
    const Status outcome = Catching(ErrorKind::kInternal, [&] {
      if (format == RowFormat::kCsv)
        return client_.SqlFile({{"sql", sql}, {"format", "csv"}, {"verbatim", true}},
                               {take, check});
      const auto take_line = [&](std::string_view line) { return take(RowIn(line)); };
      return client_.Sql({{"sql", sql}}, {take_line, check}).transform([](const Json&) {});
    });
    const std::scoped_lock lock(mutex_);
    outcome_ = outcome;
    changed_.notify_all();
  }

  client::Client client_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::string text_;
  int64_t start_ = 0;  // Of `text_` in the file.
  int64_t wanted_ = 0;
  std::optional<Status> outcome_;
  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<OpenFile>> OpenQuery(const client::Endpoint& endpoint,
                                            std::string_view bucket, std::string sql,
                                            RowFormat format) {
  return std::make_unique<QueryFile>(endpoint, bucket, std::move(sql), format);
}

}  // namespace firn::mount
