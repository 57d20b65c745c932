#pragma once

#include <variant>

#include "iceberg/expression.h"
#include "table/read/file_reader.h"

// What a query can read. The engine knows nothing of catalogs or files.
namespace firn::engine {

// Labelled figures, for EXPLAIN.
using Facts = std::vector<std::pair<std::string, std::string>>;

// What a running query can tell a reading, so that it reads less. A reading may ignore both.
struct Hints {
  struct Order {
    int32_t field_id = 0;
    bool descending = false;
  };

  // If set, it gives a condition that the rows which still matter meet, such as a join's keys or a
  // top-N's threshold. Any thread may call it, and any earlier answer still holds.
  std::function<iceberg::Expression()> filter;
  // The rows that come first in this order tighten that condition the most.
  std::optional<Order> order;
  // Set if some rows are hidden from the caller. Which of the others are read, as EXPLAIN ANALYZE
  // counts them, must then not depend on a bloom filter, an index or a single row's values.
  bool hides_rows = false;
};

// What the optimizer may rely on for a column. A null bound is unknown.
struct ColumnFacts {
  iceberg::Value lower;
  iceberg::Value upper;
  bool may_have_null = true;
  int64_t distinct_values = 0;  // An estimate, or 0 if there is none.
};

// The rows of a relation that a filter may match, in parts that can be read side by side.
class Reading {
 public:
  using ReadPart = std::function<Status(size_t part, const table::BatchSink&)>;

  virtual ~Reading() = default;
  virtual size_t parts() const = 0;
  virtual int64_t MostRows() const = 0;
  virtual ColumnFacts FactsOf(size_t /*column*/) { return {}; }
  // `columns` are positions in the relation's schema, and batches have just those. A column of a
  // plain type may come as a dictionary array.
  virtual Result<ReadPart> Open(const std::vector<size_t>& columns, const Hints& hints) = 0;
  virtual Result<Facts> Describe() const = 0;
};

class Relation {
 public:
  virtual ~Relation() = default;
  virtual const iceberg::Schema& schema() const = 0;
  // How many of the last columns `*` leaves out.
  virtual size_t hidden_columns() const { return 0; }
  // Whether the caller's grants keep some of the table's columns out of the schema.
  virtual bool withholds_columns() const { return false; }
  // The engine applies the filter itself too, so this may give more rows than match. The relation
  // must outlive the result.
  virtual Result<std::unique_ptr<Reading>> Plan(iceberg::Expression filter) const = 0;

  // By the id of a top-level column.
  virtual std::map<int32_t, Properties> ColumnTags() const { return {}; }

  // An exact answer, or nothing if the engine must work it out from the rows.
  using Answer = Result<std::optional<iceberg::Value>>;
  virtual Answer CountRows() const { return std::nullopt; }
  // SQL's max or min of a column, to which NaN is the greatest value.
  virtual Answer Extreme(size_t /*column*/, bool /*greatest*/) const { return std::nullopt; }
};

using RelationPtr = std::shared_ptr<const Relation>;

class Names;

struct View {
  std::string name;
  std::string sql;
  // "duckdb", or "spark" or "trino", of which only what means the same in DuckDB is run.
  std::string dialect;
  std::vector<std::string> columns;  // If there are none, it has those of its query.
  std::shared_ptr<Names> names;
};

// The rows that one has and the other lacks. Both have the same columns.
struct Difference {
  RelationPtr before;
  RelationPtr after;
};

// A hidden column of a Target. It tells the caller where each row is stored.
inline constexpr const char* kAddressColumn = "firn$address";

// The table whose rows a statement changes.
struct Target {
  RelationPtr rows;
  iceberg::Schema schema;
  std::vector<std::string> key;
  std::optional<std::string> row_id_column;  // From format 3 on.
};

// Says what the names in a query mean. A version is a snapshot's id, a ref, or a time.
class Names {
 public:
  virtual ~Names() = default;
  virtual Result<std::variant<RelationPtr, View>> Find(
      const std::vector<std::string>& parts, const std::optional<std::string>& version) = 0;
  virtual Result<Difference> FindChanges(const std::vector<std::string>& parts,
                                         const std::string& from,
                                         const std::optional<std::string>& to) = 0;
  virtual Result<Target> FindTarget(const std::vector<std::string>& parts) = 0;
  // The statement that would make that table or view.
  virtual Result<std::string> DefinitionOf(const std::vector<std::string>& parts) = 0;
  // What the names would mean in a view that is made now.
  virtual std::shared_ptr<Names> ForView() = 0;
  // Whether the tables found so far had their versions at the same time. If not, finding them
  // again gives versions that did.
  virtual Result<bool> AreOfOneMoment() = 0;
};

}  // namespace firn::engine
