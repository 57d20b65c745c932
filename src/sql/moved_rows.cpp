#include "sql/moved_rows.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <boost/unordered/unordered_flat_map.hpp>

#include "base/digest.h"
#include "table/read/row_reader.h"

namespace firn::sql {
namespace {

// Appends bytes that are equal for equal values, and never the start of another value's.
void AppendCell(const arrow::Array& column, int64_t row, std::string& bytes) {
  const bool is_null = column.IsNull(row);
  bytes += is_null ? '0' : '1';
  if (is_null) return;
  const arrow::Type::type id = column.type_id();
  if (id == arrow::Type::EXTENSION) {
    AppendCell(*static_cast<const arrow::ExtensionArray&>(column).storage(), row, bytes);
  } else if (id == arrow::Type::STRUCT) {
    for (const auto& field : static_cast<const arrow::StructArray&>(column).fields())
      AppendCell(*field, row, bytes);
  } else if (id == arrow::Type::LIST || id == arrow::Type::MAP) {
    const auto& lists = static_cast<const arrow::ListArray&>(column);
    for (int64_t i = lists.value_offset(row); i < lists.value_offset(row + 1); ++i)
      AppendCell(*lists.values(), i, bytes);
    bytes += '.';
  } else if (id == arrow::Type::STRING || id == arrow::Type::BINARY) {
    const std::string_view value = static_cast<const arrow::BinaryArray&>(column).GetView(row);
    bytes.append(LittleEndian(value.size())).append(value);
  } else if (id == arrow::Type::BOOL) {
    bytes += static_cast<const arrow::BooleanArray&>(column).Value(row) ? 't' : 'f';
  } else {
    const int width = column.type()->byte_width();
    bytes.append(column.data()->GetValues<char>(1, (column.offset() + row) * width), width);
  }
}

// Calls `visit` with the position and the bytes of each row that is not left out.
Status ForEachRow(const table::Manifests& table, const iceberg::ManifestEntry& data,
                  const iceberg::Positions& left_out, const Resources& resources,
                  const std::function<Status()>& wanted,
                  const std::function<void(int64_t, const std::string&)>& visit) {
  iceberg::Schema schema = FIRN_TRY(table::ReadSchema::OfStored(table.metadata())).schema;
  schema.fields.push_back({table::kPositionId, "_pos", {iceberg::TypeId::kLong}});
  const table::ReadSchema target = FIRN_TRY(table::ReadSchema::Make(table.metadata(), schema));
  std::string bytes;
  return table::ReadRows(
      table.files(), data, left_out, target, resources.memory / 4, [&](const table::Batch& batch) {
        arrow::ArrayVector columns = batch->columns();
        const auto positions = std::static_pointer_cast<arrow::Int64Array>(columns.back());
        columns.pop_back();
        for (int64_t row = 0; row < batch->num_rows(); ++row) {
          bytes.clear();
          for (const table::Column& column : columns) AppendCell(*column, row, bytes);
          visit(positions->Value(row), bytes);
        }
        return wanted();
      });
}

}  // namespace

Result<bool> FollowMovedRows(const table::Manifests& table, const table::LiveFiles& before,
                             const table::LiveFiles& now, const Resources& resources,
                             const std::function<Status()>& wanted, table::RowsByFile& rows) {
  // A quick hash rules most rows out. For the others, SHA-256 stands in for their bytes.
  boost::unordered_flat_map<size_t, std::vector<std::string>> sought;
  const std::hash<std::string> hash;
  for (auto each = rows.begin(); each != rows.end();) {
    if (now.Find(each->first)) {
      ++each;
      continue;
    }
    const iceberg::ManifestEntry& data = *before.Find(each->first).value().data;
    FIRN_TRY(ForEachRow(table, data, each->second.Others(data.file.record_count), resources, wanted,
                        [&](int64_t, const std::string& bytes) {
                          sought[hash(bytes)].push_back(DigestOf(DigestKind::kSha256, bytes));
                        }));
    each = rows.erase(each);
  }
  std::vector<table::ScanTask> gained = now.All();
  std::erase_if(gained, [&](const table::ScanTask& task) {
    return before.Find(task.data->file.Identity()).has_value();
  });
  table::DeletedRows deleted(table, gained, resources);
  for (size_t i = 0; i < gained.size() && !sought.empty(); ++i) {
    const iceberg::ManifestEntry& data = *gained[i].data;
    FIRN_TRY(ForEachRow(table, data, *FIRN_TRY(deleted.Of(i)), resources, wanted,
                        [&](int64_t position, const std::string& bytes) {
                          const auto alike = sought.find(hash(bytes));
                          if (alike == sought.end()) return;
                          std::vector<std::string>& digests = alike->second;
                          const auto same =
                              std::ranges::find(digests, DigestOf(DigestKind::kSha256, bytes));
                          if (same == digests.end()) return;
                          rows[data.file.path].Add(position);
                          std::swap(*same, digests.back());
                          digests.pop_back();
                          if (digests.empty()) sought.erase(alike);
                        }));
  }
  return sought.empty();
}

}  // namespace firn::sql
