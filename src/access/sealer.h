#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace firn::access {

// Encrypts and authenticates short texts under a master key. What was sealed for one purpose
// does not open for another.
class Sealer {
 public:
  explicit Sealer(std::string master_key) : master_key_(std::move(master_key)) {}

  // The result is safe in URLs and headers.
  std::string Seal(std::string_view purpose, std::string_view plain) const;
  std::optional<std::string> Open(std::string_view purpose, std::string_view sealed) const;

 private:
  std::string master_key_;
};

}  // namespace firn::access
