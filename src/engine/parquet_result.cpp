#include <duckdb/common/file_system.hpp>
#include <duckdb/main/config.hpp>
#include <duckdb/parser/expression/cast_expression.hpp>
#include <duckdb/parser/expression/positional_reference_expression.hpp>
#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/statement/copy_statement.hpp>
#include <duckdb/parser/statement/select_statement.hpp>
#include <duckdb/parser/tableref/subqueryref.hpp>
#include <duckdb/planner/binder.hpp>

#include "engine/results.h"

namespace firn::engine {
namespace {

constexpr const char* kResultFileName = "result.parquet";

// Stands in for one file, and hands what DuckDB writes to it on to the query's caller.
class ResultFileSystem final : public duckdb::FileSystem {
 public:
  explicit ResultFileSystem(const ResultTarget& target) : target_(target) {}

  std::string GetName() const override { return kResultFileName; }
  bool CanHandleFile(const std::string& path) override { return path.ends_with(kResultFileName); }
  bool FileExists(const std::string&, duckdb::optional_ptr<duckdb::FileOpener>) override {
    return false;
  }
  Owned<duckdb::FileHandle> OpenFile(const std::string& path, duckdb::FileOpenFlags flags,
                                     duckdb::optional_ptr<duckdb::FileOpener>) override {
    return duckdb::make_uniq<Handle>(*this, path, flags);
  }
  int64_t GetFileSize(duckdb::FileHandle&) override { return size_; }

  using FileSystem::Write;
  int64_t Write(duckdb::FileHandle&, void* buffer, int64_t nr_bytes) override {
    // The server holds a whole piece, and a page may be large.
    const std::string_view bytes(static_cast<const char*>(buffer), nr_bytes);
    for (size_t at = 0; at < bytes.size(); at += kMiB)
      target_.scans.Must(target_.query.take(bytes.substr(at, kMiB), 0));
    size_ += nr_bytes;
    return nr_bytes;
  }

 private:
  struct Handle : duckdb::FileHandle {
    using FileHandle::FileHandle;
    void Close() override {}
  };

  const ResultTarget& target_;
  std::atomic<int64_t> size_ = 0;
};

Owned<duckdb::QueryNode> WithPortableTypes(Owned<duckdb::SelectStatement> query,
                                           std::span<const ResultColumn> columns,
                                           const Types& types) {
  auto outer = duckdb::make_uniq<duckdb::SelectNode>();
  outer->from_table = duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query));
  for (size_t i = 0; i < columns.size(); ++i) {
    Owned<duckdb::ParsedExpression> value =
        duckdb::make_uniq<duckdb::PositionalReferenceExpression>(i + 1);
    if (const duckdb::LogicalType type = Portable(types[i]); type != types[i])
      value = duckdb::make_uniq<duckdb::CastExpression>(type, std::move(value));
    value->SetAlias(columns[i].name);
    outer->select_list.push_back(std::move(value));
  }
  return outer;
}

}  // namespace

// DuckDB's COPY does the work, as it encodes row groups side by side and keeps their order.
Status SendParquet(const ResultTarget& target, Owned<duckdb::SQLStatement> statement) {
  if (statement->type != duckdb::StatementType::SELECT_STATEMENT)
    return Invalid("a plan cannot be written as Parquet; ask for another format");
  duckdb::ClientContext& context = *target.connection.context;
  Types types;
  std::vector<ResultColumn> columns;
  context.RunFunctionInTransaction([&] {
    const auto binder = duckdb::Binder::CreateBinder(context);
    const duckdb::BoundStatement bound = binder->Bind(*statement->Copy());
    types = bound.types;
    columns = ColumnsOf(bound.names, types);
  });

  auto copy = duckdb::make_uniq<duckdb::CopyStatement>();
  copy->query = statement->query;
  copy->info->select_statement = WithPortableTypes(
      duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(std::move(statement)),
      columns, types);
  copy->info->is_from = false;
  copy->info->format = "parquet";
  copy->info->is_format_auto_detected = false;
  // The sandbox lets DuckDB name no file outside that folder.
  copy->info->file_path = (target.sandbox.spill_folder() / kResultFileName).string();

  duckdb::FileSystem& files = *duckdb::DBConfig::GetConfig(context).file_system;
  files.RegisterSubSystem(duckdb::make_uniq<ResultFileSystem>(target));
  const std::shared_ptr<void> registered(
      nullptr, [&](void*) { files.UnregisterSubSystem(kResultFileName); });
  FIRN_TRY(target.query.start(columns, nullptr));
  target.sandbox.Execute(target.connection, std::move(copy));
  return {};
}

}  // namespace firn::engine
