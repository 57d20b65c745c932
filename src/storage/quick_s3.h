#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace firn::storage {

// Moves bytes to and from S3 with libcurl alone. The AWS SDK takes three times the processor time
// for a small read, and hashes all that it sends over plain HTTP. This knows only success: after
// anything else, ask the SDK, which retries and says why. Safe to share between threads.
class QuickS3 {
 public:
  struct Keys {
    std::string access_key;
    std::string secret_key;
    std::string session_token;
  };
  struct Settings {
    std::string url;  // That a key follows.
    std::string region;
    std::string ca_file;
    std::function<Keys()> keys;
  };

  explicit QuickS3(Settings settings) : settings_(std::move(settings)) {}

  // Whether it has filled `out` from the object with that ETag.
  bool ReadAt(std::string_view key, std::string_view etag, int64_t offset, std::span<char> out);
  // The object's ETag, or empty. Each of `lines` is a header.
  std::string Put(std::string_view key, std::vector<std::string> lines, std::string_view bytes);
  // The part's ETag, or empty.
  std::string PutPart(std::string_view key, std::string_view upload, int number,
                      std::string_view bytes);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle Take();
  // A PUT if there is a body. Returns the ETag if the answer has that status and fills `out`.
  std::string Send(const std::string& target, std::vector<std::string> lines,
                   const std::string_view* body, std::span<char> out, long wanted);

  const Settings settings_;
  // Of its signature in a row. It gives up on a store that keeps refusing it.
  std::atomic<int> refusals_ = 0;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

}  // namespace firn::storage
