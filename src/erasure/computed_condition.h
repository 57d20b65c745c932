// Conditions that only SQL can work out, such as lower(email) = 'ann@example.org'.
#pragma once

#include "erasure/side_search.h"
#include "query/queries.h"

namespace firn::erasure {

inline constexpr size_t kMaxComputedMatches = 10'000;

// Nothing if it has to be computed, as it is more than comparisons of columns with values.
Result<std::optional<iceberg::Expression>> ParseIfSimple(std::string_view where,
                                                         const iceberg::Schema& schema);

// As ParseExpression. For a computed condition, the result only tells which columns it reads.
Result<iceberg::Expression> ParseCondition(std::string_view where, const iceberg::Schema& schema);

// Has a query process try the condition on the values in every file of the table and of its side
// tables. The result names those for which it holds. Raw rows that cannot be tried are added to
// their side's `unreadable`.
Result<iceberg::Expression> ComputeCondition(query::Queries& queries, const maintenance::Run& table,
                                             std::span<SideSearch> sides, std::string_view where,
                                             const iceberg::Schema& schema);

}  // namespace firn::erasure
