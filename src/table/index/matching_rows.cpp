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

}  // namespace

// The table's keys for which the condition lists the values.
struct RowMatcher::Lookups {
  struct Key {
    KeyColumns columns;
    std::vector<std::string> values;
    std::vector<HashedKey> hashed;
    bool decides = false;  // Whether the condition asks for nothing else.
  };

  std::list<Key> keys;
  std::string secret;
};

Result<RowMatcher> RowMatcher::Of(const Manifests& table, const Expression& condition) {
  const TableFiles& files = table.files();
  auto lookups = std::make_shared<Lookups>();
  if (files.indexes() == nullptr) return RowMatcher(table, condition, lookups);
  for (const KeyColumns& columns : files.indexes()->InUse(files.table_id())) {
    auto named = NamedKeys(condition, table.metadata().CurrentSchema(), columns.key);
    if (!named) continue;
    Lookups::Key& key = lookups->keys.emplace_back(columns, *std::move(named));
    key.hashed = std::vector<HashedKey>(key.values.begin(), key.values.end());
    // A contract may name a column twice.
    key.decides = Conjuncts(condition).size() == std::set(std::from_range, columns.key).size();
  }
  if (!lookups->keys.empty()) lookups->secret = FIRN_TRY(IndexSecret(files));
  return RowMatcher(table, condition, lookups);
}

std::pair<std::optional<Positions>, bool> RowMatcher::Lookup(
    const iceberg::ManifestEntry& data) const {
  const TableFiles& files = table_.files();
  for (const Lookups::Key& key : lookups_->keys) {
    const IndexPlace place{files.table_id(), key.columns,
                           IndexName(table_.metadata(), key.columns, data)};
    Positions rows;
    if (files.indexes()->Search(place, lookups_->secret, key.hashed,
                                [&](size_t, const IndexEntry& entry) { rows.Add(entry.position); }))
      return {std::move(rows), key.decides};
  }
  return {};
}

Result<Positions> RowMatcher::Find(const iceberg::ManifestEntry& data, int64_t memory) const {
  auto [candidates, decides] = Lookup(data);
  if (candidates && (decides || candidates->IsEmpty())) return *std::move(candidates);
  const ReadSchema columns =
      FIRN_TRY(ReadSchema::OfColumns(table_.metadata(), condition_.FieldIds()));
  Positions matching;
  int64_t position = 0;
  std::vector<int64_t> found;
  const auto search = [&](const Batch& batch) -> Status {
    found.clear();
    for (const bool holds : FIRN_TRY(Evaluate(condition_, columns.schema, *batch))) {
      if (holds) found.push_back(position);
      ++position;
    }
    matching.AddMany(found);
    return {};
  };
  const auto skip = [&](int64_t rows, bool) { position += rows; };
  FIRN_TRY(ReadDataFile(
      table_.files(), data.file, columns, memory, search,
      {.filter = &condition_, .rows = candidates ? &*candidates : nullptr, .on_skip = skip}));
  return matching;
}

}  // namespace firn::table
