#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/json.h"
#include "base/numbers.h"
#include "engine/engine.h"

// The bytes of PostgreSQL's protocol, version 3.0. Nothing here touches a socket.
namespace firn::pgwire {

inline constexpr int64_t kMaxMessageBytes = 16 * kMiB;
// Before a client has signed in. An issuer's token has to fit.
inline constexpr int64_t kMaxStartupBytes = 64 * kKiB;

// Of the messages that a client may send once it has signed in.
inline constexpr std::string_view kClientTypes = "BCDEFHPQSXcdf";

Failure Malformed(std::string_view what);

// Reads a message's fields from the front.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  template <std::integral T>
  Result<T> Number() {
    return std::byteswap(FromLittleEndian<T>(FIRN_TRY(Bytes(sizeof(T)))));
  }
  Result<std::string_view> Bytes(size_t count);
  // UTF-8, up to a NUL.
  Result<std::string> Text();
  // Bytes after their length, which is -1 for null.
  Result<std::optional<std::string_view>> Value();
  std::string_view rest() const { return rest_; }
  Status End() const;

 private:
  std::string_view rest_;
};

// A connection's first packet, which has no type.
struct Startup {
  enum class Kind { kSession, kTls, kGss, kCancel };

  Kind kind = Kind::kSession;
  int32_t minor_version = 0;
  Properties options;
  int32_t process = 0;
  int32_t secret = 0;
};

struct Parse {
  std::string name;
  std::string sql;
  std::vector<uint32_t> types;
};

using Formats = engine::BinaryFlags;
using engine::IsBinary;

struct Bind {
  std::string portal;
  std::string statement;
  Formats value_formats;
  std::vector<std::optional<std::string_view>> values;
  Formats result_formats;
};

// Of Describe and Close.
struct Subject {
  bool is_portal = false;
  std::string name;
};

struct Execute {
  std::string portal;
  int64_t most_rows = INT64_MAX;
};

Result<Startup> ReadStartup(std::string_view body);
Result<std::string> ReadText(std::string_view body);
Result<Parse> ReadParse(std::string_view body);
Result<Bind> ReadBind(std::string_view body);
Result<Subject> ReadSubject(std::string_view body);
Result<Execute> ReadExecute(std::string_view body);

// These make whole messages.
std::string Framed(char type, std::string_view body = {});
std::string CommandComplete(std::string_view tag);
std::string ParameterStatus(std::string_view name, std::string_view value);
std::string ParameterDescription(std::span<const uint32_t> types);
std::string RowDescription(std::span<const engine::ResultColumn> columns, const Formats& formats);
// 'G' for rows that come in, and 'H' for those that go out.
std::string CopyResponse(char type, size_t columns, bool is_binary);
std::string ErrorResponse(const Error& error, bool is_fatal);
std::string NoticeResponse(std::string_view text);

// Removes up to `count` whole messages from the front of `messages`, and takes them off `count`.
std::string_view TakeMessages(std::string_view& messages, int64_t& count);

}  // namespace firn::pgwire
