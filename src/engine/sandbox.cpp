#include <duckdb/catalog/catalog.hpp>
#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp>
#include <duckdb/main/config.hpp>

#include "base/ids.h"
#include "engine/duck.h"

namespace firn::engine {
namespace {

using duckdb::Allocator;
using duckdb::data_ptr_t;
using duckdb::idx_t;
using duckdb::PrivateAllocatorData;

constexpr int64_t kSpillPerMemory = 32;

constexpr std::string_view kAllowedTableFunctions[] = {
    kScanFunction, "duckdb_functions",  "duckdb_keywords", "generate_series", "json_each",
    "json_tree",   "pg_timezone_names", "range",           "repeat",          "repeat_row",
    "unnest"};

// They show settings, or plan statements that do more than read.
constexpr std::string_view kRefusedFunctions[] = {"current_setting", "json_serialize_plan",
                                                  "write_log"};

// DuckDB's own limit counts only what it can spill, and not, say, the values of one expression.
struct Budget : PrivateAllocatorData {
  std::atomic<int64_t> left = 0;

  static bool Take(PrivateAllocatorData* data, int64_t bytes) {
    std::atomic<int64_t>& left = static_cast<Budget*>(data)->left;
    if (left.fetch_sub(bytes, std::memory_order_relaxed) >= bytes || bytes <= 0) return true;
    left += bytes;
    return false;
  }
  static data_ptr_t Allocate(PrivateAllocatorData* data, idx_t size) {
    return Take(data, static_cast<int64_t>(size)) ? Allocator::DefaultAllocate(data, size)
                                                  : nullptr;
  }
  static void Free(PrivateAllocatorData* data, data_ptr_t bytes, idx_t size) {
    Take(data, -static_cast<int64_t>(size));
    Allocator::DefaultFree(data, bytes, size);
  }
  static data_ptr_t Reallocate(PrivateAllocatorData* data, data_ptr_t bytes, idx_t before,
                               idx_t size) {
    return Take(data, static_cast<int64_t>(size - before))
               ? Allocator::DefaultReallocate(data, bytes, before, size)
               : nullptr;
  }
  static Owned<Allocator> NewAllocator(int64_t bytes) {
    auto budget = duckdb::make_uniq<Budget>();
    budget->left = bytes;
    return duckdb::make_uniq<Allocator>(Allocate, Free, Reallocate, std::move(budget));
  }
};

// For what DuckDB allocates outside any database. Each running query adds its share.
std::atomic<int64_t>& CommonBudget() {
  static Budget* const budget = [] {
    Allocator::DefaultAllocatorReference() = Budget::NewAllocator(64 * kMiB);
    return static_cast<Budget*>(Allocator::DefaultAllocator().GetPrivateData());
  }();
  return budget->left;
}

Owned<duckdb::FunctionData> Refuse(duckdb::ClientContext&, duckdb::TableFunctionBindInput& input,
                                   duckdb::vector<duckdb::LogicalType>&,
                                   duckdb::vector<std::string>&) {
  throw duckdb::PermissionException(
      "%s() is turned off, as a query reads only firn's tables; bring a file in with `firn load`",
      input.table_function.name);
}

Owned<duckdb::FunctionData> RefuseScalar(duckdb::ClientContext&, duckdb::ScalarFunction& function,
                                         duckdb::vector<Owned<duckdb::Expression>>&) {
  throw duckdb::PermissionException("%s() is turned off, as a query reads only firn's tables",
                                    function.name);
}

// In the catalog itself, so that no macro or view can reach one either.
void KeepOnlyAllowedFunctions(duckdb::ClientContext& context) {
  auto& schema = duckdb::Catalog::GetSystemCatalog(context).GetSchema(context, DEFAULT_SCHEMA);
  schema.Scan(duckdb::CatalogType::TABLE_FUNCTION_ENTRY, [](duckdb::CatalogEntry& entry) {
    if (entry.type != duckdb::CatalogType::TABLE_FUNCTION_ENTRY ||
        std::ranges::contains(kAllowedTableFunctions, entry.name))
      return;
    for (auto& function : entry.Cast<duckdb::TableFunctionCatalogEntry>().functions.functions) {
      function.name = entry.name;
      function.bind = Refuse;
      function.bind_replace = nullptr;
      function.bind_operator = nullptr;
    }
  });
  schema.Scan(duckdb::CatalogType::SCALAR_FUNCTION_ENTRY, [](duckdb::CatalogEntry& entry) {
    if (entry.type != duckdb::CatalogType::SCALAR_FUNCTION_ENTRY ||
        !std::ranges::contains(kRefusedFunctions, entry.name))
      return;
    for (auto& function : entry.Cast<duckdb::ScalarFunctionCatalogEntry>().functions.functions) {
      function.name = entry.name;
      function.bind = RefuseScalar;
    }
  });
}

}  // namespace

Sandbox::Sandbox(const table::Resources& resources)
    : memory_(resources.memory), spill_(resources.scratch / RandomIds().Uuid()) {
  std::atomic<int64_t>& common = CommonBudget();
  duckdb::DBConfig config;
  config.options.maximum_threads = resources.threads;
  config.options.maximum_memory = memory_ / 4 * 3;
  config.options.maximum_swap_space = memory_ * kSpillPerMemory;
  config.options.temporary_directory = spill_.string();
  config.allocator = Budget::NewAllocator(memory_);
  for (const char* name : {"autoinstall_known_extensions", "autoload_known_extensions",
                           "allow_community_extensions", "allow_persistent_secrets"}) {
    config.SetOptionByName(name, duckdb::Value::BOOLEAN(false));
  }
  connection_.emplace(database_.emplace(nullptr, &config));
  duckdb::ClientContext& context = *connection_->context;
  context.RunFunctionInTransaction([&] {
    Scans::Register(context);
    KeepOnlyAllowedFunctions(context);
  });
  // Set like this, it leaves the folder for spills open.
  for (const char* setting :
       {"SET enable_external_access = false", "SET TimeZone = 'UTC'", "SET Calendar = 'gregorian'",
        "SET streaming_buffer_size = '8MB'", "SET lock_configuration = true"}) {
    if (const auto result = connection_->Query(setting); result->HasError()) result->ThrowError();
  }
  common += memory_ / 2;
}

Sandbox::~Sandbox() {
  connection_.reset();
  database_.reset();
  CommonBudget() -= memory_ / 2;
  std::error_code ignored;
  std::filesystem::remove_all(spill_, ignored);
}

}  // namespace firn::engine
