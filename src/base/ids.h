#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace firn {

// Makes identifiers, which need to be unique but not secret. Safe to share between threads.
class IdSource {
 public:
  virtual ~IdSource() = default;
  virtual std::string Bytes(size_t count) = 0;

  // A version 4 UUID, as text.
  std::string Uuid();
  int64_t PositiveInt64();
};

IdSource& RandomIds();

// From the system's secure generator.
std::string SecretBytes(size_t count);

// Between a UUID's 16 bytes and its text.
std::string FormatUuid(std::string_view bytes);
Result<std::string> ParseUuid(std::string_view text);

}  // namespace firn
