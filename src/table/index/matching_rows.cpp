#include "table/index/matching_rows.h"

#include "table/index/index_builder.h"
#include "table/read/file_reader.h"

namespace firn::table {
namespace {

using iceberg::Expression;
using iceberg::Positions;

constexpr size_t kMostNamedKeys = 100'000;

// The conditions that must all hold.
std::span<const Expression> Conjuncts(const Expression& condition) {
  if (condition.op == Expression::Op::kAnd) return condition.children;
  return {&condition, 1};
}

// In order, each key that the condition allows. Nothing unless it lists each column's values.
std::optional<std::vector<std::string>> NamedKeys(const Expression& condition,
                                                  const iceberg::Schema& schema,
                                                  std::span<const int32_t> key) {
  const std::span<const Expression> tests = Conjuncts(condition);
  std::vector<std::string> keys{""};
  for (const int32_t id : key) {
    const auto test = std::ranges::find_if(tests, [&](const Expression& each) {
      return each.op == Expression::Op::kIn && each.field_id == id &&
             each.transform.kind == iceberg::Transform::Kind::kIdentity;
    });
    const iceberg::Field* column = schema.Find(id);
    if (test == tests.end() || column == nullptr || column->type != test->type ||
        keys.size() * test->values.size() > kMostNamedKeys)
      return std::nullopt;
    for (const std::string& head : std::exchange(keys, {})) {
      for (const iceberg::Value& value : test->values)
        AppendKey(value, false, true, keys.emplace_back(head));
    }
  }
  std::ranges::sort(keys);
  return keys;
}

// The rows that may match.
struct Candidates {
  Positions rows;
  bool all_match = false;
};

Result<std::optional<Candidates>> AskIndex(const Manifests& table,
                                           const iceberg::ManifestEntry& data,
                                           const Expression& condition) {
  const TableFiles& files = table.files();
  if (files.indexes() == nullptr) return std::nullopt;
  for (const KeyColumns& columns : files.indexes()->InUse(files.table_id())) {
    const auto named = NamedKeys(condition, table.metadata().CurrentSchema(), columns.key);
    if (!named) continue;
    const std::vector<HashedKey> keys(named->begin(), named->end());
    // A contract may name a column twice.
    Candidates found{.all_match = Conjuncts(condition).size() ==
                                  std::set(std::from_range, columns.key).size()};
    const IndexPlace place{files.table_id(), columns, IndexName(table.metadata(), columns, data)};
    if (files.indexes()->Search(
            place, FIRN_TRY(IndexSecret(files)), keys,
            [&](size_t, const IndexEntry& entry) { found.rows.Add(entry.position); }))
      return found;
  }
  return std::nullopt;
}

}  // namespace

Result<Positions> FindMatching(const Manifests& table, const iceberg::ManifestEntry& data,
                               const Expression& condition, int64_t memory) {
  std::optional<Candidates> candidates = FIRN_TRY(AskIndex(table, data, condition));
  if (candidates && (candidates->all_match || candidates->rows.IsEmpty()))
    return std::move(candidates->rows);
  const ReadSchema columns =
      FIRN_TRY(ReadSchema::OfColumns(table.metadata(), condition.FieldIds()));
  Positions matching;
  int64_t position = 0;
  std::vector<int64_t> found;
  const auto search = [&](const Batch& batch) -> Status {
    found.clear();
    for (const bool holds : FIRN_TRY(Evaluate(condition, columns.schema, *batch))) {
      if (holds) found.push_back(position);
      ++position;
    }
    matching.AddMany(found);
    return {};
  };
  const auto skip = [&](int64_t rows, bool) { position += rows; };
  FIRN_TRY(ReadDataFile(
      table.files(), data.file, columns, memory, search,
      {.filter = &condition, .rows = candidates ? &candidates->rows : nullptr, .on_skip = skip}));
  return matching;
}

}  // namespace firn::table
