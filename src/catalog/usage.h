#pragma once

#include <map>
#include <string>

#include "catalog/context.h"

namespace firn::catalog {

// Totals of what engines report about their scans and commits of each table.
class Usage {
 public:
  using Counts = std::map<std::string, int64_t>;

  explicit Usage(Context context) : context_(context) {}

  Status Add(std::string_view table_id, const Counts& counts);
  Result<Counts> Of(std::string_view table_id) const;

 private:
  Context context_;
};

}  // namespace firn::catalog
