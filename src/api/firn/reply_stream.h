#pragma once

#include "api/json_api.h"
#include "base/text.h"

namespace firn::api::own {

inline constexpr std::string_view kJsonLines = "application/x-ndjson";

// A reply that is held back while it is short, so that most failures still get their own status.
class ReplyStream {
 public:
  ReplyStream(const Call& call, std::string_view content_type) : exchange_(*call.request.exchange) {
    head_.headers.Add("Content-Type", content_type);
  }

  std::string& held() { return head_.body; }

  Status Flush() {
    Status sent = Send(held());
    held().clear();
    return sent;
  }

  // A long piece is sent without being copied.
  Status Add(std::string_view piece) {
    if (!has_begun_ && std::ssize(held()) + std::ssize(piece) < 256 * kKiB) {
      held() += piece;
      return {};
    }
    if (!held().empty()) FIRN_TRY(Flush());
    return Send(piece);
  }

  // A line of its own, sent at once.
  Status TellProgress(std::string_view phase, int64_t done, int64_t total) {
    const JsonObject figures{{"phase", RepairUtf8(phase)}, {"done", done}, {"total", total}};
    held() += Serialize(JsonObject{{"progress", figures}}) + '\n';
    return Flush();
  }

  Reply Finish() && {
    if (has_begun_) FIRN_TRY(Flush());
    return std::move(head_);
  }

  // Ends a reply of JSON lines with {"end": ...} or {"error": ...}.
  Reply FinishLines(const Result<JsonObject>& outcome) && {
    if (!outcome && !has_begun_) return Failure(outcome.error());
    held() +=
        (outcome ? Serialize(JsonObject{{"end", *outcome}}) : ErrorResponse(outcome.error()).body) +
        '\n';
    return std::move(*this).Finish();
  }

  // Ends a file that has failed. If some of it has been sent, the error follows as a last line,
  // and the connection is cut so that no client takes the file for whole.
  Failure CutShort(const Error& error) && {
    if (has_begun_) std::ignore = Send('\n' + ErrorResponse(error).body + '\n');
    return Failure(error);
  }

 private:
  Status Send(std::string_view piece) {
    FIRN_TRY(WriteBarrier::Check());
    has_begun_ = true;
    return exchange_.Send(head_, piece);
  }

  http::Exchange& exchange_;
  http::Response head_;
  bool has_begun_ = false;
};

}  // namespace firn::api::own
