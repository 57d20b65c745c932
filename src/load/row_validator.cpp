#include "load/row_validator.h"

#include <ranges>

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "contracts/key_checks.h"
#include "table/index/key_search.h"

namespace firn::load {
namespace {

using CheckKind = contracts::QualityCheck::Kind;

constexpr int64_t kBytesPerSeenKey = 64;  // In the set, besides its own.

formats::Fault BreachFault(const contracts::BoundCheck& bound, std::string_view why) {
  return {fmt::to_string(fmt::join(bound.check->columns, ", ")),
          fmt::format("it breaks the contract's {}: {}", bound.check->name, why)};
}

}  // namespace

void RowValidator::Index::Add(const std::string& key) {
  if (keys.insert(key).second) bytes += std::ssize(key) + kBytesPerSeenKey;
}

Result<RowValidator> RowValidator::Make(catalog::Catalog& catalog,
                                        const contracts::StoredContract& contract,
                                        const Destination& table, const iceberg::Schema& schema,
                                        formats::Mode mode, Resources resources,
                                        formats::Notices& notices) {
  RowValidator validator(catalog, schema, std::move(resources), notices);
  validator.branch_ = table.branch();
  for (contracts::BoundCheck& bound : FIRN_TRY(contracts::Bind(contract.terms, schema))) {
    const contracts::QualityCheck& check = *bound.check;
    if (check.IsOnOneRow()) {
      validator.on_one_row_.push_back(std::move(bound));
    } else if (check.kind == CheckKind::kUnique && mode <= formats::Mode::kOverwrite) {
      validator.indexes_.push_back(
          {bound, mode == formats::Mode::kAppend ? table.table() : nullptr, bound.columns});
    } else if (check.kind == CheckKind::kReference) {
      const Result<catalog::TablePtr> found =
          contracts::ReferredTable(catalog, contract, check, table.name().space.bucket);
      if (Is(found, ErrorKind::kNotFound)) continue;
      const catalog::TablePtr target = FIRN_TRY(found);
      const auto columns = contracts::BindTarget(bound, schema, target->metadata.CurrentSchema());
      // A row may refer to a later one of the same load.
      if (columns && target->files.table_id() != table.table()->files.table_id())
        validator.indexes_.push_back({bound, target, *columns});
    }
  }
  validator.most_bytes_ =
      validator.resources_.memory / 2 / std::max<int64_t>(1, std::ssize(validator.indexes_));
  return validator;
}

Status RowValidator::Fill(Index& index, std::span<const formats::Rows* const> coming) const {
  // A unique check also remembers the load's own keys.
  if (!index.IsUnique()) {
    index.keys.clear();
    index.bytes = 0;
  }
  table::KeySet wanted({1, resources_.memory / 4, resources_.scratch});
  for (const formats::Rows* rows : coming)
    FIRN_TRY(wanted.Add(*rows->batch, *schema_, index.bound.columns));
  FIRN_TRY(wanted.Sort());
  const table::Manifests table = catalog_->tables.ManifestsOf(*index.table);
  return table::FindLiveKeys(
      {table, {index.columns}, resources_},
      table.metadata().BaseOf(index.IsUnique() ? branch_ : iceberg::kMainBranch), wanted,
      [&](const table::KeySet::Part& part, const table::KeyMatch& match) {
        index.Add(std::string(part.keys[match.key]));
        return Status();
      });
}

Status RowValidator::LookUp(std::span<const formats::Rows* const> coming) {
  std::erase_if(indexes_, [&](const Index& index) {
    if (!index.IsUnique() || index.bytes <= most_bytes_) return false;
    notices_->Add(Compose(
        "the keys of {} do not fit in memory, so some rows are checked only after the commit",
        index.bound.check->name));
    return true;
  });
  for (Index& index : indexes_) {
    if (index.table) FIRN_TRY(Fill(index, coming));
  }
  return {};
}

bool RowValidator::KeepsValue(const formats::Rows& rows, int64_t row,
                              const contracts::BoundCheck& bound) const {
  return !rows.unchanged.empty() && std::ranges::any_of(bound.columns, [&](int32_t id) {
    return rows.IsUnchanged(schema_->PathTo(id).front()->id, row);
  });
}

Status RowValidator::CheckValues(const contracts::BoundCheck& bound, formats::Rows& rows) const {
  const table::ColumnView column =
      FIRN_TRY(table::ColumnView::Of(*rows.batch, *schema_, bound.columns[0]));
  const bool wants_value = bound.check->kind == CheckKind::kNotNull;
  for (int64_t row = 0; row < rows.batch->num_rows(); ++row) {
    if (column.array().IsNull(row) != wants_value || !rows.IsWhole(row) ||
        KeepsValue(rows, row, bound))
      continue;
    iceberg::Value value = column.At(row);
    if (auto* real = std::get_if<double>(&value)) *real += 0.0;
    if (wants_value) {
      rows.faults[row] = BreachFault(bound, "it is null");
    } else if (!std::ranges::all_of(bound.tests,
                                    [&](const auto& test) { return test.Holds(value); })) {
      rows.faults[row] = BreachFault(
          bound, fmt::format("it is '{}'", Utf8Prefix(iceberg::ToText(column.type(), value), 60)));
    }
  }
  return {};
}

Result<std::vector<table::Keys>> RowValidator::KeysOf(const formats::Rows& rows) const {
  std::vector<table::Keys> keys;
  keys.reserve(indexes_.size());
  for (const Index& index : indexes_)
    keys.push_back(FIRN_TRY(table::Keys::Of(*rows.batch, *schema_, index.bound.columns)));
  return keys;
}

Status RowValidator::Check(formats::Rows& rows) {
  for (const contracts::BoundCheck& bound : on_one_row_) FIRN_TRY(CheckValues(bound, rows));
  std::vector<table::Keys> all = FIRN_TRY(KeysOf(rows));
  for (int64_t row = 0; row < rows.batch->num_rows(); ++row) {
    for (const auto& [index, keys] : std::views::zip(indexes_, all)) {
      if (!rows.IsWhole(row) || keys.HasNull(row) || KeepsValue(rows, row, index.bound) ||
          index.keys.contains(keys.At(row)) != index.IsUnique())
        continue;
      rows.faults[row] = BreachFault(
          index.bound, index.IsUnique() ? "another row has that value"
                                        : index.bound.check->table + " has no such row");
    }
    for (const auto& [index, keys] : std::views::zip(indexes_, all)) {
      if (index.IsUnique() && rows.IsWhole(row)) index.Add(keys.At(row));
    }
  }
  return {};
}

Status RowValidator::Forget(const formats::Rows& rows) {
  std::vector<table::Keys> all = FIRN_TRY(KeysOf(rows));
  for (const auto& [index, keys] : std::views::zip(indexes_, all)) {
    for (int64_t row = 0; index.IsUnique() && row < rows.batch->num_rows(); ++row) {
      if (rows.IsWhole(row)) index.keys.erase(keys.At(row));
    }
  }
  return {};
}

}  // namespace firn::load
