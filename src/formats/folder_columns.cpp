#include <arrow/record_batch.h>

#include "base/text.h"
#include "formats/column_builder.h"
#include "formats/names.h"
#include "formats/profile.h"
#include "formats/source.h"

namespace firn::formats {
namespace {

constexpr std::string_view kHiveNull = "__HIVE_DEFAULT_PARTITION__";

class FolderColumns final : public Source {
 public:
  FolderColumns(std::unique_ptr<Source> file, std::vector<std::string> names,
                std::vector<std::string> values, SourceContext context)
      : file_(std::move(file)),
        names_(std::move(names)),
        values_(std::move(values)),
        context_(std::move(context)) {}

  std::string_view unit() const override { return file_->unit(); }
  bool has_fixed_columns() const override { return file_->has_fixed_columns(); }

  Result<std::vector<Shape>> InferColumns(std::span<const iceberg::Field> known) override {
    std::vector<Shape> shapes = FIRN_TRY(file_->InferColumns(known));
    if (shapes.empty()) return shapes;
    for (size_t i = names_.size(); i-- > 0;) {
      const iceberg::Field column{.name = names_[i]};
      if (std::ranges::none_of(shapes, [&](const Shape& own) {
            return MatchName(own.name, {&column, 1}) != nullptr;
          }))
        continue;
      if (names_[i] == context_.options.source_column)
        return Invalid("it has a column '{}' of its own; give --source-column another name",
                       names_[i]);
      names_.erase(names_.begin() + static_cast<ptrdiff_t>(i));
      values_.erase(values_.begin() + static_cast<ptrdiff_t>(i));
    }
    for (size_t i = 0; i < names_.size(); ++i) {
      const iceberg::Field text{.type = {iceberg::TypeId::kString}};
      const iceberg::Field* field =
          names_[i] == context_.options.source_column ? &text : MatchName(names_[i], known);
      Profile profile(names_[i], field == nullptr ? nullptr : &field->type, spelling_);
      profile.AddCell(values_[i], 1);
      if (field == nullptr)
        context_.notice(Compose(
            "column '{}' comes from the names of folders; --no-folder-columns leaves it out",
            names_[i]));
      shapes.push_back(profile.ToShape(spelling_, [](const Message&) {}));
    }
    return shapes;
  }

  Status Read(const iceberg::Schema& target, const Sink& sink) override {
    const std::vector<int> matches = MatchNames(names_, target.fields);
    iceberg::Schema own;
    for (int i = 0; i < std::ssize(target.fields); ++i) {
      if (!std::ranges::contains(matches, i)) own.fields.push_back(target.fields[i]);
    }
    const auto schema = table::ToArrow(target);
    return file_->Read(own, [&](Rows& rows) -> Status {
      arrow::ArrayVector columns = rows.batch->columns();
      for (int i = 0; i < std::ssize(target.fields); ++i) {
        const size_t folder = std::ranges::find(matches, i) - matches.begin();
        if (folder == matches.size()) continue;
        ColumnBuilder column =
            FIRN_TRY(ColumnBuilder::Make(target.fields[i], spelling_, context_.options.types));
        Status added;
        for (int64_t row = 0; added && row < rows.batch->num_rows(); ++row)
          added = column.AddCell(values_[folder]);
        FIRN_TRY(
            Within(fmt::format("its folder for column '{}'", names_[folder]), std::move(added)));
        columns.insert(columns.begin() + i, FIRN_TRY(column.Finish()));
      }
      rows.batch = arrow::RecordBatch::Make(schema, rows.batch->num_rows(), std::move(columns));
      rows.is_json = false;  // Its text lacks these columns.
      return sink(rows);
    });
  }

 private:
  const std::unique_ptr<Source> file_;
  std::vector<std::string> names_;
  std::vector<std::string> values_;
  const SourceContext context_;
  const Spelling spelling_{'.',
                           context_.options.spelling.date_order,
                           {{std::string(kHiveNull)}},
                           context_.options.spelling.zone};
};

}  // namespace

FolderValues FolderValuesOf(std::string_view path, const Options& options) {
  FolderValues found;
  for (const std::string_view folder : Split(path.substr(0, path.rfind('/') + 1), '/')) {
    const auto [name, value] = Cut(folder, '=');
    if (!options.folder_columns || name.empty() || name == folder ||
        std::ranges::contains(found.names, name))
      continue;
    found.names.emplace_back(name);
    found.values.push_back(
        RepairUtf8(PercentDecode(value, Plus::kLiteral).value_or(std::string(value))));
  }
  return found;
}

std::unique_ptr<Source> WithFolderColumns(std::unique_ptr<Source> file, FolderValues folders,
                                          SourceContext context) {
  if (folders.names.empty()) return file;
  return std::make_unique<FolderColumns>(std::move(file), std::move(folders.names),
                                         std::move(folders.values), std::move(context));
}

}  // namespace firn::formats
