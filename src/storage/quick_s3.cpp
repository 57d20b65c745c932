#include "storage/quick_s3.h"

#include <cstring>

#include <curl/curl.h>

#include "base/text.h"

namespace firn::storage {
namespace {

constexpr int kMostRefusals = 100;
constexpr size_t kMostIdle = 64;

size_t Fill(char* bytes, size_t, size_t size, void* context) {
  auto& room = *static_cast<std::span<char>*>(context);
  if (size > room.size()) return CURL_WRITEFUNC_ERROR;
  std::memcpy(room.data(), bytes, size);
  room = room.subspan(size);
  return size;
}

size_t Drain(char* bytes, size_t, size_t room, void* context) {
  auto& left = *static_cast<std::string_view*>(context);
  const size_t size = left.copy(bytes, room);
  left.remove_prefix(size);
  return size;
}

}  // namespace

QuickS3::Handle QuickS3::Take() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }
  Handle handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  // The waits are the SDK's, and like it this takes no proxy from the environment.
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 5L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 30L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256 * 1024L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Fill);
  curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 256 * 1024L);
  curl_easy_setopt(curl, CURLOPT_READFUNCTION, Drain);
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", settings_.region).c_str());
  if (!settings_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
  return handle;
}

std::string QuickS3::Send(const std::string& target, std::vector<std::string> lines,
                          const std::string_view* body, std::span<char> out, long wanted) {
  if (refusals_ >= kMostRefusals) return "";
  const Keys keys = settings_.keys();
  if (keys.access_key.empty()) return "";
  lines.emplace_back("x-amz-content-sha256: UNSIGNED-PAYLOAD");
  if (!keys.session_token.empty()) lines.push_back("x-amz-security-token: " + keys.session_token);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const std::string& line : lines)
    headers.reset(curl_slist_append(headers.release(), line.c_str()));

  Handle handle = Take();
  CURL* curl = handle.get();
  std::string_view left = body == nullptr ? "" : *body;
  curl_easy_setopt(curl, CURLOPT_URL, (settings_.url + target).c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, keys.access_key.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, keys.secret_key.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_UPLOAD, body == nullptr ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(left.size()));
  curl_easy_setopt(curl, CURLOPT_READDATA, &left);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &out);
  const bool has_ended = curl_easy_perform(curl) == CURLE_OK;
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status == wanted) refusals_ = 0;
  if (status / 100 == 3 || status == 400 || status == 403) ++refusals_;
  curl_header* found = nullptr;
  const bool is_done = has_ended && status == wanted && out.empty() &&
                       curl_easy_header(curl, "ETag", 0, CURLH_HEADER, -1, &found) == CURLHE_OK;
  std::string etag = is_done ? found->value : "";
  if (const std::scoped_lock lock(mutex_); idle_.size() < kMostIdle)
    idle_.push_back(std::move(handle));
  std::erase(etag, '"');
  return etag;
}

bool QuickS3::ReadAt(std::string_view key, std::string_view etag, int64_t offset,
                     std::span<char> out) {
  const std::string range = fmt::format("Range: bytes={}-{}", offset, offset + std::ssize(out) - 1);
  return !etag.empty() &&
         Send(PercentEncode(key, "/"), {range, fmt::format("If-Match: \"{}\"", etag)}, nullptr, out,
              206) == etag;
}

std::string QuickS3::Put(std::string_view key, std::vector<std::string> lines,
                         std::string_view bytes) {
  return Send(PercentEncode(key, "/"), std::move(lines), &bytes, {}, 200);
}

std::string QuickS3::PutPart(std::string_view key, std::string_view upload, int number,
                             std::string_view bytes) {
  return Send(fmt::format("{}?partNumber={}&uploadId={}", PercentEncode(key, "/"), number,
                          PercentEncode(upload)),
              {}, &bytes, {}, 200);
}

}  // namespace firn::storage
