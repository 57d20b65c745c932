#include "http/connection.h"

#include <cstring>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>
#include <boost/beast/http/status.hpp>

#include "base/clock.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/numbers.h"
#include "http/request_id.h"

namespace firn::http {
namespace {

namespace beast = boost::beast;
using Code = beast::error_code;

constexpr size_t kMaxHeadBytes = 64 * kKiB;
constexpr size_t kBufferBytes = 256 * kKiB;
constexpr int64_t kStreamPieceBytes = 4 * kMiB;
constexpr int kStallTimeoutMs = kMinuteMs;

// Beast's parser, filling in a Request and pointing at each piece of the body where it lies.
class Parser final : public beast::http::basic_parser<true> {
 public:
  Parser() {
    header_limit(kMaxHeadBytes);
    body_limit(boost::none);  // Each handler has its own.
  }

  Request request;
  std::string query;
  std::string_view piece;
  bool knows_chunks = true;

 protected:
  void on_request_impl(beast::http::verb, beast::string_view method, beast::string_view target,
                       int version, Code&) override {
    knows_chunks = version >= 11;
    request.method = method;
    std::tie(request.path, query) = Cut(target, '?');
  }
  void on_field_impl(beast::http::field, beast::string_view name, beast::string_view value,
                     Code&) override {
    request.headers.Add(Lower(name), value);
  }
  size_t on_body_impl(beast::string_view body, Code&) override {
    piece = body;
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t, beast::string_view body, Code& code) override {
    return on_body_impl(body, code);
  }
  void on_response_impl(int, beast::string_view, int, Code&) override {}
  void on_trailer_field_impl(beast::http::field, beast::string_view, beast::string_view,
                             Code&) override {}
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Code&) override {}
  void on_chunk_header_impl(uint64_t, beast::string_view, Code&) override {}
  void on_finish_impl(Code&) override {}
};

class Connection final : public BodyReader, public Exchange {
 public:
  Connection(const Socket& socket, int stop) : socket_(socket), stop_(stop) {}

  // False when the connection is over.
  bool ServeOne(const Handler& handler) {
    if (unparsed_.empty()) {
      if (!socket_.AwaitInput(stop_, kIdleTimeoutMs) || !Fill()) return false;
    }
    const LogField id(kRequestIdField, fmt::format("{:016x}", next_id_++));
    parser_.emplace();
    const Status head = ReadHead();
    Response response = head ? Call(handler) : Refusal(head.error());
    if (std::exchange(streaming_, false)) {
      return response.status < 300 && parser_->knows_chunks && socket_.Send("0\r\n\r\n") &&
             MayKeep();
    }
    // An unread body would be taken for the next request.
    const bool finished = head && parser_->is_done();
    const bool keep = head && MayKeep();
    if (!SendWhole(response, keep)) return false;
    if (!finished) socket_.Linger();
    return keep;
  }

  Result<std::string_view> Next() override {
    if (std::exchange(owes_continue_, false))
      FIRN_TRY(socket_.Send("HTTP/1.1 100 Continue\r\n\r\n"));
    parser_->piece = {};
    while (parser_->piece.empty() && !parser_->is_done()) FIRN_TRY(Advance());
    return parser_->piece;
  }

  bool IsAbandoned() const override { return socket_.HasPeerLeft() || WaitToRead(stop_, -1, 0); }

  void CutIfStalled(int64_t ms) const override { socket_.CutIfStalled(ms); }

  Status Send(const Response& head, std::string_view piece) override {
    const bool chunked = parser_->knows_chunks;
    if (!std::exchange(streaming_, true)) {
      FIRN_TRY(socket_.Send(
          HeadOf(head, chunked ? "Transfer-Encoding: chunked\r\n" : "", chunked && MayKeep())));
    }
    if (!chunked || piece.empty()) return socket_.Send(piece);
    FIRN_TRY(socket_.Send(fmt::format("{:x}\r\n", piece.size()), piece));
    return socket_.Send("\r\n");
  }

 private:
  static Response Refusal(const Error& error) {
    const int status = StatusOf(error.kind);
    const JsonObject detail{{"message", RepairUtf8(error.message)},
                            {"type", "HttpError"},
                            {"code", status},
                            {"request_id", RequestId()}};
    return JsonResponse(JsonObject{{"error", detail}}, status);
  }

  static std::string HeadOf(const Response& response, std::string_view framing, bool keep) {
    std::string head = fmt::format(
        "HTTP/1.1 {} {}\r\nServer: firn\r\nDate: {}\r\nX-Request-Id: {}\r\n{}Connection: {}\r\n",
        response.status, ReasonOf(response.status), FormatHttpTime(SystemClock().NowMs()),
        RequestId(), framing, keep ? "keep-alive" : "close");
    for (const auto& [name, value] : response.headers.items()) {
      head += fmt::format("{}: {}\r\n", name, Printable(value));
    }
    return head + "\r\n";
  }

  bool MayKeep() const { return parser_->is_done() && parser_->keep_alive(); }

  Status Fill() {
    const size_t kept = unparsed_.size();
    if (kept == kBufferBytes) return Invalid("malformed HTTP: a line is too long");
    if (kept > 0) std::memmove(buffer_.get(), unparsed_.data(), kept);
    unparsed_ = {buffer_.get(), kept};
    const size_t read =
        FIRN_TRY(socket_.Receive({buffer_.get() + kept, kBufferBytes - kept}, kStallTimeoutMs));
    if (read == 0) return Coded("IncompleteBody", Invalid("the request ended early"));
    unparsed_ = {buffer_.get(), kept + read};
    return {};
  }

  // Parses one step, reading more if it must.
  Status Advance() {
    if (unparsed_.empty()) FIRN_TRY(Fill());
    Code code;
    unparsed_.remove_prefix(
        parser_->put(boost::asio::const_buffer(unparsed_.data(), unparsed_.size()), code));
    if (code == beast::http::error::need_more) return Fill();
    if (code == beast::http::error::header_limit) {
      return TooLarge("the request's URL and headers pass the limit of {} bytes", kMaxHeadBytes);
    }
    if (code)
      return Invalid("malformed HTTP: {}; this port speaks HTTP/1.1 {} TLS", code.message(),
                     socket_.is_secure() ? "over" : "without");
    return {};
  }

  Status ReadHead() {
    while (!parser_->is_header_done()) FIRN_TRY(Advance());
    Request& request = parser_->request;
    request.query = FIRN_TRY(ParseQuery(parser_->query));
    request.body = this;
    request.exchange = this;
    request.peer = peer_;
    request.is_secure = socket_.is_secure();
    if (const auto length = parser_->content_length()) {
      request.content_length = std::min<uint64_t>(*length, INT64_MAX);
    }
    owes_continue_ = EqualsIgnoringCase(request.headers.Get("expect"), "100-continue");
    return {};
  }

  Response Call(const Handler& handler) {
    const Request& request = parser_->request;
    Result<Response> response =
        Catching(ErrorKind::kInternal, [&] { return Result<Response>(handler(request)); });
    if (!response) {
      Log(LogLevel::kError, "{} {}: {}", request.method, request.path, response.error().message);
      return Refusal(response.error());
    }
    Log(LogLevel::kDebug, "{} {} {}", request.method, request.path, response->status);
    return *std::move(response);
  }

  Status SendWhole(const Response& response, bool keep) {
    const int64_t length = response.stream ? response.stream_length : std::ssize(response.body);
    const bool bodiless = response.status == 204 || response.status == 304;
    std::string head =
        HeadOf(response, bodiless ? "" : fmt::format("Content-Length: {}\r\n", length), keep);
    if (bodiless || parser_->request.method == "HEAD") return socket_.Send(head);
    if (!response.stream || length == 0) return socket_.Send(head, response.body);

    const auto piece = std::make_unique_for_overwrite<char[]>(std::min(length, kStreamPieceBytes));
    for (int64_t offset = 0; offset < length; offset += kStreamPieceBytes) {
      const size_t size = std::min(length - offset, kStreamPieceBytes);
      // Too late for an error response: the client sees a body that is cut short.
      const Status read = response.stream(offset, {piece.get(), size});
      LogIfFailed(parser_->request.path, read);
      FIRN_TRY(read);
      FIRN_TRY(socket_.Send(std::exchange(head, {}), {piece.get(), size}));
    }
    return {};
  }

  const Socket& socket_;
  const int stop_;
  const std::string peer_ = socket_.Peer();
  const std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(kBufferBytes);
  std::string_view unparsed_;
  std::optional<Parser> parser_;
  bool owes_continue_ = false;
  bool streaming_ = false;
  uint64_t next_id_ = RandomIds().PositiveInt64();
};

}  // namespace

std::string_view ReasonOf(int status) {
  return beast::http::obsolete_reason(beast::http::int_to_status(status));
}

void ServeConnection(const Socket& socket, int stop, const Handler& handler) {
  Connection connection(socket, stop);
  while (connection.ServeOne(handler) && !WaitToRead(stop, -1, 0)) {
  }
}

}  // namespace firn::http
