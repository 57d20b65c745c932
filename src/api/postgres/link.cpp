#include "api/postgres/link.h"

#include "base/units.h"
#include "pgwire/messages.h"

namespace firn::api::postgres {
namespace {

constexpr size_t kLinkBufferBytes = 16 * kKiB;
constexpr int kLinkStallMs = kMinuteMs;

}  // namespace

bool Link::Await(std::optional<int64_t> timeout_ms) const {
  return peeked_ || !input_.empty() ||
         socket_.AwaitInput(
             stop_, static_cast<int>(std::min<int64_t>(timeout_ms.value_or(-1), INT32_MAX)));
}

Status Link::Checked(Status outcome) {
  is_broken_ = is_broken_ || !outcome;
  return outcome;
}

Status Link::Fill(size_t count) {
  if (input_.size() >= count) return {};
  // It grows with what has come, and not with what a length promises.
  buffer_ = std::string(input_);
  for (size_t held = buffer_.size(); held < count; held = buffer_.size()) {
    buffer_.resize(held + std::max(held, kLinkBufferBytes));
    const Result<size_t> read = socket_.Receive(std::span(buffer_).subspan(held), kLinkStallMs);
    buffer_.resize(held + read.value_or(0));
    input_ = buffer_;
    if (FIRN_TRY(read) == 0) return Cancelled("the client went away");
  }
  return {};
}

Result<std::string> Link::Take(size_t count) {
  FIRN_TRY(Checked(Fill(count)));
  std::string bytes(input_.substr(0, count));
  input_.remove_prefix(count);
  if (input_.empty()) std::string().swap(buffer_);
  return bytes;
}

Result<int64_t> Link::TakeLength() {
  const int64_t size = *pgwire::Fields(FIRN_TRY(Take(4))).Number<int32_t>();
  if (size < 4) FIRN_TRY(Checked(pgwire::Malformed("its length is too small")));
  return size - 4;
}

Result<std::string> Link::ReadShort(std::optional<char> type) {
  if (type && FIRN_TRY(Take(1))[0] != type) return pgwire::Malformed("a password was to come");
  const int64_t size = FIRN_TRY(TakeLength());
  if (size <= pgwire::kMaxStartupBytes) return Take(size);
  return TooLarge("before signing in, a message may have {}", FormatSize(pgwire::kMaxStartupBytes));
}

Result<ClientMessage> Link::Read() {
  if (peeked_) return *std::exchange(peeked_, std::nullopt);
  const char type = FIRN_TRY(Take(1))[0];
  if (!pgwire::kClientTypes.contains(type))
    FIRN_TRY(Checked(pgwire::Malformed("its type is unknown")));
  int64_t size = FIRN_TRY(TakeLength());
  if (size <= pgwire::kMaxMessageBytes) return ClientMessage{type, FIRN_TRY(Take(size))};
  // A client reads no error before it has sent all.
  for (; size > 0; size -= kMiB) FIRN_TRY(Take(std::min(size, kMiB)));
  return ClientMessage{type, TooLarge("a message passes the limit of {}; send many rows with COPY",
                                      FormatSize(pgwire::kMaxMessageBytes))};
}

Result<const ClientMessage*> Link::Peek() {
  if (!peeked_) peeked_ = FIRN_TRY(Read());
  return &*peeked_;
}

Status Link::Write(std::string_view messages) {
  if (output_.size() + messages.size() < kLinkBufferBytes) {
    output_ += messages;
    return {};
  }
  return Checked(socket_.Send(std::exchange(output_, {}), messages));
}

Status Link::Flush() { return Checked(socket_.Send(std::exchange(output_, {}))); }

}  // namespace firn::api::postgres
