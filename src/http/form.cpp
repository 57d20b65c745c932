#include "http/form.h"

#include <cstring>

namespace firn::http {
namespace {

constexpr size_t kMaxPartHeadBytes = 16'384;

// Of a header such as `form-data; name="a"; filename="b;c"`.
std::optional<std::string> Parameter(std::string_view header, std::string_view wanted) {
  for (std::string_view rest = Cut(header, ';').second; !rest.empty();) {
    const auto [name, after] = Cut(rest, '=');
    rest = Trim(after);
    const bool quoted = Consume(rest, "\"");
    const auto [value, next] = Cut(rest, quoted ? '"' : ';');
    if (EqualsIgnoringCase(Trim(name), wanted)) return std::string(quoted ? value : Trim(value));
    rest = quoted ? Cut(next, ';').second : next;
  }
  return std::nullopt;
}

class FormReader {
 public:
  explicit FormReader(BodyReader& body) : body_(body) {}

  // Hands on what comes before `mark`, and moves past it.
  Status PassUntil(std::string_view mark, const std::function<Status(std::string_view)>& take) {
    while (true) {
      const void* found = memmem(held_.data(), held_.size(), mark.data(), mark.size());
      const size_t clear = found != nullptr ? static_cast<const char*>(found) - held_.data()
                                            : held_.size() - std::min(held_.size(), mark.size());
      FIRN_TRY(take(std::string_view(held_).substr(0, clear)));
      held_.erase(0, clear + (found != nullptr ? mark.size() : 0));
      if (found != nullptr) return {};
      FIRN_TRY(Fill());
    }
  }

  Result<bool> IsAtEnd() {
    while (held_.size() < 2) FIRN_TRY(Fill());
    return held_.starts_with("--");
  }

 private:
  Status Fill() {
    const std::string_view piece = FIRN_TRY(body_.Next());
    if (piece.empty()) return Invalid("the form ends before its last boundary; send it again");
    held_ += piece;
    return {};
  }

  BodyReader& body_;
  std::string held_ = "\r\n";  // The first boundary has no line before it.
};

}  // namespace

bool IsForm(const Request& request) {
  return Lower(request.headers.Get("content-type")).starts_with("multipart/form-data");
}

Status ReadForm(std::string_view content_type, BodyReader& body, const FormVisitor& visitor) {
  const std::string boundary = Parameter(content_type, "boundary").value_or("");
  if (boundary.empty()) return Invalid("the form's Content-Type names no boundary");
  const std::string mark = "\r\n--" + boundary;
  FormReader reader(body);
  FIRN_TRY(reader.PassUntil(mark, [](std::string_view) { return Status(); }));
  while (!FIRN_TRY(reader.IsAtEnd())) {
    std::string head;
    FIRN_TRY(reader.PassUntil("\r\n\r\n", [&](std::string_view piece) -> Status {
      head += piece;
      if (head.size() <= kMaxPartHeadBytes) return {};
      return TooLarge("the headers of a part pass the limit of {} bytes", kMaxPartHeadBytes);
    }));
    std::string_view disposition;
    for (const std::string_view line : Split(head, '\n')) {
      if (Lower(line).starts_with("content-disposition:")) disposition = Trim(line);
    }
    FIRN_TRY(visitor.start_part(Parameter(disposition, "name").value_or(""),
                                Parameter(disposition, "filename")));
    FIRN_TRY(reader.PassUntil(mark, visitor.take));
  }
  while (!FIRN_TRY(body.Next()).empty()) continue;
  return {};
}

}  // namespace firn::http
