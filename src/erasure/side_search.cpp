#include "erasure/side_search.h"

#include <algorithm>
#include <ranges>

#include <arrow/record_batch.h>

#include "erasure/history_rows.h"
#include "erasure/raw_match.h"
#include "formats/debezium/source_position.h"
#include "load/cdc/erased_keys.h"
#include "load/side_table.h"
#include "table/read/row_reader.h"

namespace firn::erasure {
namespace {

using iceberg::Expression;
using iceberg::Value;
using maintenance::Run;

constexpr int64_t kBytesPerErasedKey = 256;

Result<Expression> IsAmong(const iceberg::Schema& schema, int32_t id, Values values) {
  return iceberg::MakeTest(
      schema, {.op = Expression::Op::kIn, .field_id = id, .values = std::move(values)});
}

// Of a table of deleted keys: the key's columns, which come first, and then the position.
std::vector<int32_t> DeletedKeyColumns(const SideSearch& side) {
  std::vector<int32_t> ids;
  for (const iceberg::Field& field : side.run.metadata().CurrentSchema().fields) {
    ids.push_back(field.id);
    if (field.name == formats::kPositionColumn) return ids;
  }
  return {};
}

// The condition on other columns, `to` in place of `from`. A test of any further column fails.
Expression Translated(Expression condition, std::span<const int32_t> from,
                      std::span<const int32_t> to) {
  if (condition.IsTest()) {
    const auto found = std::ranges::find(from, condition.field_id);
    if (found == from.end()) return {Expression::Op::kFalse};
    condition.field_id = to[found - from.begin()];
    return condition;
  }
  if (condition.children.empty()) return condition;
  for (Expression& child : condition.children) child = Translated(std::move(child), from, to);
  return iceberg::Join(condition.op, std::move(condition.children));
}

class SideSearcher {
 public:
  SideSearcher(const Run& table, const Expression& condition, std::span<SideSearch> sides)
      : table_(table), condition_(condition), sides_(sides) {}

  Result<Properties> Search() {
    FIRN_TRY(LearnKey());
    if (!key_.empty()) FIRN_TRY(GatherKeys());
    for (SideSearch& side : sides_) {
      if (side.condition)
        side.condition = HoldsKeys(side) ? SelectDeletedKeys(side) : SelectRawRows(side);
    }
    if (keys_.empty()) return {};
    const Properties known =
        FIRN_TRY(load::ErasedKeysOf(table_.catalog.context.database, table_.table_id()));
    Properties positions;
    for (auto& [bytes, key] : keys_) {
      const std::string hash = load::HashOfErasedKey(table_.table_id(), bytes);
      if (known.contains(hash)) key.MoveUpTo(known.at(hash));
      // The rest of a position may hold digests of the row's events.
      formats::SourcePosition position = formats::SourcePosition::Parse(key.position);
      position.digests = {};
      position.kept.clear();
      positions[hash] = position.ToText();
    }
    return positions;
  }

 private:
  struct Key {
    Values values;
    std::string position;  // Of its last change that is erased.
    bool lives_on = false;

    void MoveUpTo(const std::string& later) {
      if (formats::PositionOrder().Compare(later, position) > 0) position = later;
    }
  };

  static bool HoldsKeys(const SideSearch& side) { return side.role == catalog::kDeletedKeys; }

  // Only a table of change events has one.
  Status LearnKey() {
    const iceberg::TableMetadata& table = table_.metadata();
    position_id_ = IdOfColumn(table.CurrentSchema(), formats::kPositionColumn);
    if (position_id_ == kNoColumn) return {};
    key_ = FIRN_TRY(load::ChangeKeyOf(table_.catalog.context.database, table_.table_id()));
    for (const SideSearch& side : sides_) {
      if (!key_.empty() || !HoldsKeys(side)) continue;
      for (const int32_t id : DeletedKeyColumns(side)) {
        const std::string name = side.run.metadata().CurrentSchema().NameOf(id);
        if (name == formats::kPositionColumn) break;
        // The table's column may have been renamed since.
        int32_t own = kNoColumn;
        for (const auto& schema : table.schemas) own = std::max(own, IdOfColumn(*schema, name));
        key_.push_back(own);
      }
    }
    if (key_.empty()) key_ = table.CurrentSchema().identifier_field_ids;
    if (std::ranges::any_of(key_, [&](int32_t id) { return !table.CurrentSchema().Find(id); }))
      key_.clear();
    return {};
  }

  Status Hold(int64_t bytes) {
    bytes_ += bytes;
    if (bytes_ <= table_.resources.memory / 2) return {};
    return TooLarge(
        "the condition selects more keys and raw rows than fit in memory; erase them in parts, or "
        "raise --memory");
  }

  Status AddKey(Values values, const std::string& position) {
    if (std::ranges::any_of(values, iceberg::IsNull)) return {};
    const auto [entry, is_new] = keys_.try_emplace(BytesOfKey(values));
    Key& key = entry->second;
    key.values = std::move(values);
    key.MoveUpTo(position);
    return is_new ? Hold(kBytesPerErasedKey) : Status();
  }

  // Whether all that belongs to the key goes. If so, its position moves up to `position`.
  bool TakeWithKey(std::span<const Value> values, const std::string& position) {
    const auto found = keys_.find(BytesOfKey(values));
    if (found == keys_.end() || found->second.lives_on) return false;
    found->second.MoveUpTo(position);
    return true;
  }

  // `ids` are the key's columns, and then the position.
  Status AddKeysOf(const Run& run, std::span<const int32_t> ids, const Expression& filter) {
    return VisitHistory(run, ids, filter, [&](Values row) {
      const std::string position = TextIn(row.back());
      row.pop_back();
      return AddKey(std::move(row), position);
    });
  }

  Status AddKeysOf(const SideSearch& side) {
    if (HoldsKeys(side)) {
      const std::vector<int32_t> ids = DeletedKeyColumns(side);
      if (ids.size() != key_.size() + 1) return {};
      return AddKeysOf(side.run, ids, Translated(condition_, key_, ids));
    }
    return VisitRawRows(side, [&](const RawRow& row) -> Status {
      if (row.reading.match != RawMatch::kYes) return {};
      for (const Values& key : row.reading.keys) FIRN_TRY(AddKey(key, row.position));
      return {};
    });
  }

  Status GatherKeys() {
    std::vector<int32_t> ids = key_;
    ids.push_back(position_id_);
    FIRN_TRY(AddKeysOf(table_, ids, condition_));
    for (SideSearch& side : sides_) {
      if (const Status added = AddKeysOf(side); !added) side.condition = Failure(added.error());
    }
    return FindKeysThatLiveOn();
  }

  Status FindKeysThatLiveOn() {
    Values firsts;
    for (const auto& [bytes, key] : keys_) firsts.push_back(key.values[0]);
    const Expression filter =
        FIRN_TRY(IsAmong(table_.metadata().CurrentSchema(), key_[0], std::move(firsts)));
    const auto note = [&](const Values& key) {
      if (const auto found = keys_.find(BytesOfKey(key)); found != keys_.end())
        found->second.lives_on = true;
      return Status();
    };
    return table::ReadColumns(table_.manifests(), ColumnsToRead(key_, condition_), filter,
                              table_.resources,
                              [&](const arrow::RecordBatch& batch, const iceberg::Schema& schema) {
                                return VisitBatch(batch, schema, key_, condition_, false, note);
                              });
  }

  struct RawRow {
    std::string text;
    std::string position;
    RawRowMatcher::Reading reading;
  };

  Status VisitRawRows(const SideSearch& side, const std::function<Status(const RawRow&)>& visit,
                      const std::function<void(const iceberg::DataFile&)>& on_swept = {}) {
    const iceberg::Schema& schema = side.run.metadata().CurrentSchema();
    const int32_t ids[] = {IdOfColumn(schema, "raw"), IdOfColumn(schema, "position"),
                           IdOfColumn(schema, "column_name")};
    if (ids[0] == kNoColumn)
      return Invalid("it lacks the column raw; give the column that name again");
    RawRowMatcher matcher(table_.metadata(), condition_, key_);
    const auto read = [&](const Values& row) {
      const std::string text = TextIn(row[0]);
      return visit({text, TextIn(row[1]), matcher.Read(text, TextIn(row[2]))});
    };
    return VisitHistory(side.run, ids, {}, read, on_swept);
  }

  Result<Expression> SelectRawRows(SideSearch& side) {
    const iceberg::Schema& schema = side.run.metadata().CurrentSchema();
    const int32_t raw_id = IdOfColumn(schema, "raw");
    std::set<std::string> texts;
    int64_t unreadable = 0;
    const auto select = [&](const RawRow& row) -> Status {
      bool goes = row.reading.match == RawMatch::kYes;
      for (const Values& key : row.reading.keys) goes = TakeWithKey(key, row.position) || goes;
      unreadable += !goes && row.reading.match == RawMatch::kUnknown;
      return goes && texts.insert(row.text).second ? Hold(2 * std::ssize(row.text)) : Status();
    };
    // A bound lies within its file's bounds, so asking for it selects that file's entry.
    RawRowMatcher matcher(table_.metadata(), condition_, {});
    const auto select_bounds = [&](const iceberg::DataFile& file) {
      for (const auto* bounds : {&file.lower_bounds, &file.upper_bounds}) {
        const std::string* bound = iceberg::FindMetric(*bounds, raw_id);
        if (bound != nullptr && matcher.Read(*bound, "").match == RawMatch::kYes)
          texts.insert(*bound);
      }
    };
    FIRN_TRY(VisitRawRows(side, select, select_bounds));
    side.unreadable = std::max(side.unreadable, unreadable);
    return IsAmong(schema, raw_id, Values(texts.begin(), texts.end()));
  }

  // For the deleted keys of an earlier table, which had another key.
  Expression ByColumnNames(const iceberg::Schema& side) const {
    std::vector<int32_t> from;
    std::vector<int32_t> to;
    for (const iceberg::Field& field : side.fields) {
      const iceberg::Schema& own = table_.metadata().CurrentSchema();
      const iceberg::Field* column = own.Find(IdOfColumn(own, field.name));
      if (column == nullptr || column->type != field.type) continue;
      from.push_back(column->id);
      to.push_back(field.id);
    }
    return Translated(condition_, from, to);
  }

  Result<Expression> SelectDeletedKeys(const SideSearch& side) {
    const iceberg::Schema& schema = side.run.metadata().CurrentSchema();
    const std::vector<int32_t> ids = DeletedKeyColumns(side);
    if (key_.empty() || ids.size() != key_.size() + 1) return ByColumnNames(schema);
    // Keys that differ only in their last column share one test of it.
    std::map<Values, Values> lasts;
    for (const auto& [bytes, key] : keys_) {
      if (!key.lives_on)
        lasts[Values(key.values.begin(), key.values.end() - 1)].push_back(key.values.back());
    }
    std::vector<Expression> any;
    for (auto& [firsts, last] : lasts) {
      std::vector<Expression> all;
      for (const auto& [id, value] : std::views::zip(ids, firsts))
        all.push_back(FIRN_TRY(IsAmong(schema, id, {value})));
      all.push_back(FIRN_TRY(IsAmong(schema, ids[firsts.size()], std::move(last))));
      any.push_back(iceberg::Join(Expression::Op::kAnd, std::move(all)));
    }
    Expression condition = iceberg::Join(Expression::Op::kOr, std::move(any));
    FIRN_TRY(VisitHistory(side.run, ids, condition, [&](const Values& row) {
      TakeWithKey(std::span(row).first(key_.size()), TextIn(row.back()));
      return Status();
    }));
    return condition;
  }

  const Run& table_;
  const Expression& condition_;
  const std::span<SideSearch> sides_;
  std::vector<int32_t> key_;
  int32_t position_id_ = kNoColumn;
  std::map<std::string, Key> keys_;
  int64_t bytes_ = 0;
};

}  // namespace

Result<Properties> SearchSideTables(const Run& table, const Expression& condition,
                                    std::span<SideSearch> sides) {
  return SideSearcher(table, condition, sides).Search();
}

}  // namespace firn::erasure
