#include "engine/sandbox.h"

#include <duckdb/catalog/catalog.hpp>
#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp>
#include <duckdb/main/config.hpp>
#include <duckdb/main/settings.hpp>
#include <duckdb/main/valid_checker.hpp>
#include <duckdb/parallel/task_scheduler.hpp>
#include <duckdb/parser/tableref.hpp>
#include <duckdb/planner/logical_operator.hpp>
#include <duckdb/storage/buffer/buffer_pool.hpp>
#include <duckdb/storage/buffer_manager.hpp>

#include "engine/translation.h"

namespace firn::engine {
namespace {

constexpr int64_t kSpillPerMemory = 32;
// A task that has run this long may have started others, which threads can then help with.
constexpr std::chrono::milliseconds kMostTimeAlone(2);
constexpr int kYieldsBeforeSleep = 20;
constexpr std::chrono::microseconds kSleepWithoutTask(100);

constexpr std::string_view kAllowedTableFunctions[] = {
    kScanFunction, "duckdb_functions",  "duckdb_keywords", "generate_series", "json_each",
    "json_tree",   "pg_timezone_names", "range",           "repeat",          "repeat_row",
    "unnest"};

// They show settings, or plan statements that do more than read.
constexpr std::string_view kRefusedFunctions[] = {"current_setting", "json_serialize_plan",
                                                  "write_log"};

Owned<duckdb::TableRef> RefuseRewrite(duckdb::ClientContext&,
                                      duckdb::TableFunctionBindInput& input) {
  throw duckdb::PermissionException(
      "%s() is turned off, as a query reads only firn's tables; bring a file in with `firn load`",
      input.table_function.name);
}

Owned<duckdb::FunctionData> Refuse(duckdb::ClientContext& context,
                                   duckdb::TableFunctionBindInput& input,
                                   duckdb::vector<duckdb::LogicalType>&,
                                   duckdb::vector<std::string>&) {
  RefuseRewrite(context, input);
  return nullptr;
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
      if (function.bind_replace != nullptr) function.bind_replace = RefuseRewrite;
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

// DuckDB's own way to set the limit also hands all free memory back to the system, which takes
// longer than a small query. Between statements there is nothing to evict, so the number is enough.
struct MemoryLimit : duckdb::BufferPool {
  static void Set(duckdb::BufferPool& pool, int64_t bytes) {
    pool.*(&MemoryLimit::maximum_memory) = bytes;
  }
};

Owned<duckdb::DBConfig> ConfigFor(const Path& spill_folder) {
  auto config = duckdb::make_uniq<duckdb::DBConfig>();
  config->options.maximum_threads = 1;
  config->options.allowed_configs.insert("TimeZone");
  config->options.temporary_directory = spill_folder.string();
  for (const char* name : {"autoinstall_known_extensions", "autoload_known_extensions",
                           "allow_community_extensions", "allow_persistent_secrets"}) {
    config->SetOptionByName(name, duckdb::Value::BOOLEAN(false));
  }
  return config;
}

}  // namespace

std::string TimeZoneOf(const Query& query) {
  const auto zone = query.settings.find("timezone");
  return zone == query.settings.end() ? "UTC" : zone->second;
}

Sandbox::Sandbox(const Path& spill_folder)
    : database_(nullptr, ConfigFor(spill_folder).get()),
      scheduler_(duckdb::TaskScheduler::GetScheduler(*database_.instance)) {
  duckdb::Connection connection(database_);
  duckdb::ClientContext& context = *connection.context;
  context.RunFunctionInTransaction([&] {
    Scans::Register(context);
    RegisterPostgresNumerics(context);
    KeepOnlyAllowedFunctions(context);
  });
  // Set like this, it leaves the folder for spills open.
  for (const char* setting :
       {R"(CREATE MACRO "current_user"() AS getvariable('user'))",
        "SET enable_external_access = false", "SET GLOBAL TimeZone = 'UTC'",
        "SET GLOBAL Calendar = 'gregorian'", "SET lock_configuration = true"}) {
    if (const auto result = connection.Query(setting); result->HasError()) result->ThrowError();
  }
}

duckdb::Connection Sandbox::Connect(const Resources& resources, const Query& query) {
  duckdb::DatabaseInstance& database = *database_.instance;
  MemoryLimit::Set(database.GetBufferPool(), resources.memory);
  database.GetBufferManager().SetSwapLimit(resources.memory * kSpillPerMemory);
  if (scheduler_.NumberOfThreads() != resources.threads) {
    // DuckDB plans for that many threads, but starts none of its own.
    database.config.SetOption(duckdb::ExternalThreadsSetting::SettingIndex,
                              duckdb::Value::UBIGINT(resources.threads));
    scheduler_.SetThreads(resources.threads, resources.threads);
    scheduler_.RelaunchThreads();
  }
  duckdb::Connection connection(database_);
  connection.context->config.user_variables["user"] = duckdb::Value(query.user);
  if (const std::string zone = TimeZoneOf(query); zone != "UTC") {
    const auto result = connection.Query("SET TimeZone = " + duckdb::Value(zone).ToSQLString());
    if (result->HasError()) result->ThrowError();
  }
  return connection;
}

void Sandbox::Execute(duckdb::Connection& connection, Owned<duckdb::SQLStatement> statement) {
  using Progress = duckdb::PendingExecutionResult;
  const auto pending = connection.PendingQuery(std::move(statement));
  if (pending->HasError()) pending->ThrowError();
  const auto alone_until = std::chrono::steady_clock::now() + kMostTimeAlone;
  // Until the threads have left their tasks, they may still hold parts of the statement's plan.
  std::shared_ptr<void> help;
  for (int idle_turns = 0;;) {
    if (!help &&
        (scheduler_.GetNumberOfTasks() > 1 || std::chrono::steady_clock::now() > alone_until))
      help = CallHelpers(scheduler_.NumberOfThreads() - 1);
    const Progress progress = pending->ExecuteTask();
    if (progress == Progress::EXECUTION_FINISHED) break;
    if (progress == Progress::EXECUTION_ERROR) pending->ThrowError();
    // DuckDB would spin here, and so take the core from the thread that it waits for.
    if (progress == Progress::RESULT_NOT_READY) {
      idle_turns = 0;
    } else if (++idle_turns < kYieldsBeforeSleep) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kSleepWithoutTask);
    }
  }
  help.reset();
  if (const auto result = pending->Execute(); result->HasError()) result->ThrowError();
}

std::shared_ptr<void> Sandbox::CallHelpers(int count) {
  const std::scoped_lock lock(mutex_);
  while (std::ssize(helpers_) < count)
    helpers_.emplace_back([this](const std::stop_token& stop) { Help(stop); });
  wanted_helpers_ = count;
  changed_.notify_all();
  return {this, [this](void*) {
            std::unique_lock dismissing(mutex_);
            wanted_helpers_ = 0;
            scheduler_.Signal(busy_helpers_);
            changed_.wait(dismissing, [&] { return busy_helpers_ == 0; });
          }};
}

void Sandbox::Help(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return busy_helpers_ < wanted_helpers_; })) {
    ++busy_helpers_;
    lock.unlock();
    scheduler_.ExecuteTasks(1);  // It waits a few milliseconds for a task, or until a Signal.
    lock.lock();
    if (--busy_helpers_ == 0 && wanted_helpers_ == 0) changed_.notify_all();
  }
}

bool Sandbox::IsBroken() const { return duckdb::ValidChecker::IsInvalidated(*database_.instance); }

}  // namespace firn::engine
