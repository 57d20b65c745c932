#include "base/result.h"

#include <cstdio>
#include <cstdlib>

namespace firn {

Failure MakeFailure(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  return Failure(Error{kind, fmt::vformat(format, args)});
}

Failure Coded(std::string_view code, Failure failure) {
  failure.error().code = code;
  return failure;
}

Failure Within(std::string_view context, Error error) {
  error.message = fmt::format("{}: {}", context, error.message);
  return Failure(std::move(error));
}

void Check(bool holds, std::source_location where) {
  if (holds) return;
  fmt::print(stderr, "firn: broken invariant at {}:{}\n", where.file_name(), where.line());
  std::abort();
}

}  // namespace firn
