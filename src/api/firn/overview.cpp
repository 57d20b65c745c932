// All of a bucket's tables and jobs at a glance, and all of the server's for Prometheus.

#include <ranges>

#include "api/firn/drops.h"
#include "api/firn/handlers.h"
#include "api/firn/insight.h"
#include "api/firn/views.h"
#include "api/firn/volumes.h"
#include "api/postgres/postgres.h"
#include "base/version.h"
#include "insight/cost.h"
#include "insight/gauges.h"
#include "table/index/index_cache.h"
#include "wire/table_ref.h"

namespace firn::api::own {
namespace {

using Table = insight::TableHealth;

constexpr int64_t kUsualPage = 100;
constexpr int64_t kMostPage = 1000;

int64_t WrittenMs(const Table& table) { return table.survey ? table.survey->written_ms : 0; }

// The tables come by name, and ties stay so.
Status Sort(std::vector<Table>& tables, std::string_view by) {
  const auto largest_first = [&](const auto& figure) {
    std::ranges::stable_sort(tables, std::greater(), figure);
  };
  if (by == "health") {
    std::ranges::stable_sort(tables, &Table::ComesBefore);
  } else if (by == "bytes") {
    largest_first([](const Table& each) { return each.figures().StoredBytes(); });
  } else if (by == "files") {
    largest_first([](const Table& each) { return each.figures().data_files; });
  } else if (by == "backlog") {
    largest_first([](const Table& each) { return each.figures().backlog_bytes; });
  } else if (by == "written") {
    largest_first(WrittenMs);
  } else if (by != "name") {
    return Invalid("sort must be health, name, bytes, files, backlog or written");
  }
  return {};
}

// A reader with limits sees that its tables are there, and nothing of their files.
Result<std::vector<Table>> TablesInSight(const Call& call, std::set<std::string>& limited) {
  std::vector<catalog::TableRecord> open;
  std::vector<catalog::TableRecord> closed;
  for (catalog::TableRecord& table :
       FIRN_TRY(call.catalog().tables.ListBucket(call.space().bucket))) {
    if (FIRN_TRY(MayInspect(call, table))) {
      open.push_back(std::move(table));
    } else if (FIRN_TRY(call.view().Sees(table))) {
      closed.push_back(std::move(table));
    }
  }
  std::vector<Table> tables = FIRN_TRY(HealthOf(call, std::move(open)));
  const auto middle = std::ssize(tables);
  for (catalog::TableRecord& table : closed) {
    limited.insert(table.id);
    tables.emplace_back().record = std::move(table);
  }
  std::ranges::inplace_merge(tables, tables.begin() + middle, {}, [](const Table& each) {
    return catalog::Tables::PageKey(each.record.name);
  });
  return tables;
}

// A purge takes a table's grants with it, and so the limits of its readers.
Result<bool> MaySeeJobs(const Call& call, const catalog::TableRecord& table) {
  if (table.state <= catalog::TableState::kDropped) return MayInspect(call, table);
  return call.May("DeleteTableBucket", call.space());
}

}  // namespace

Reply Overview(const Call& call) {
  const http::Fields& query = call.request.query;
  const int64_t offset = FIRN_TRY(WholeOf(call, "offset", 0, INT32_MAX));
  const int64_t limit = FIRN_TRY(WholeOf(call, "limit", kUsualPage, kMostPage));
  const std::string_view wanted = query.Get("health");
  if (!wanted.empty() && !std::ranges::contains(insight::kHealths, wanted))
    return Invalid("health must be failing, warning, ok or unknown");
  std::set<std::string> limited;
  std::vector<Table> tables = FIRN_TRY(TablesInSight(call, limited));

  insight::Usage::ByTable work = FIRN_TRY(insight::Usage(call.context()).RecentOfAll());
  insight::Consumption total;
  std::map<std::string_view, int64_t> healths;
  for (const Table& table : tables) {
    ++healths[table.HealthName()];
    if (!limited.contains(table.record.id))
      total += {table.figures(), std::move(work[table.record.id])};
  }
  JsonObject reply{
      {"table_count", tables.size()}, {"totals", ToJson(total.stored)}, {"work", WorkJson(total)}};
  JsonObject& counts = reply["healths"].emplace_object();
  for (const std::string_view name : insight::kHealths) counts[name] = healths[name];

  const std::string words = Lower(Trim(query.Get("q")));
  std::erase_if(tables, [&](const Table& table) {
    const auto& [space, name] = table.record.name;
    return (!wanted.empty() && table.HealthName() != wanted) ||
           (!words.empty() &&
            !Lower(wire::TableRef{space.levels, name}.ToString()).contains(words));
  });
  FIRN_TRY(Sort(tables, query.Find("sort").value_or("health")));
  reply["matched"] = tables.size();
  JsonArray page;
  for (const Table& table : tables | std::views::drop(offset) | std::views::take(limit)) {
    JsonObject json = HealthJson(call, table);
    json["limited"] = limited.contains(table.record.id);
    page.emplace_back(std::move(json));
  }
  reply["tables"] = std::move(page);
  reply["drops"] = FIRN_TRY(RecentDropsJson(call));
  return http::JsonResponse(reply);
}

// A page may be short for a caller who sees few of the tables; only a null `next` ends the list.
Reply ListBucketJobs(const Call& call) {
  constexpr int kMostReads = 10;
  const int64_t limit =
      std::max<int64_t>(1, FIRN_TRY(WholeOf(call, "limit", kUsualPage, kMostPage)));
  std::optional<int64_t> next = FIRN_TRY(WholeOf(call, "before", INT64_MAX, INT64_MAX));
  const std::string_view state = call.request.query.Get("state");
  FIRN_TRY(tasks::CheckJobState(state));
  std::map<std::string, Json> tables;  // Null for one that is out of sight.
  JsonArray jobs;
  for (int reads = 0; next && std::ssize(jobs) < limit && reads < kMostReads; ++reads) {
    const int64_t step = std::max(limit, kUsualPage);
    const auto some = FIRN_TRY(call.catalog().jobs.Newest(call.space().bucket, state, *next, step));
    for (const tasks::Job& job : some) {
      if (std::ssize(jobs) == limit) break;
      next = job.number;
      const auto [table, is_new] = tables.try_emplace(job.table_id);
      if (is_new) {
        const catalog::TableRecord record = FIRN_TRY(call.catalog().tables.FindById(job.table_id));
        if (FIRN_TRY(MaySeeJobs(call, record))) table->second = TableJson(call.warehouse(), record);
      }
      if (table->second.is_null()) continue;
      JsonObject json = JobJson(job);
      json["table"] = table->second;
      jobs.emplace_back(std::move(json));
    }
    if (std::ssize(some) < step && (some.empty() || next == some.back().number)) next.reset();
  }
  return http::JsonResponse(JsonObject{{"jobs", std::move(jobs)}, {"next", OrNull(next)}});
}

Reply Metrics(const Call& call) {
  std::vector<catalog::TableRecord> tables;
  for (const catalog::BucketRecord& bucket : FIRN_TRY(call.catalog().buckets.List({})))
    tables.append_range(FIRN_TRY(InspectableOf(call, bucket.name)));
  metrics::Page page;
  page.Set("firn_build_info", "Always 1.", {{"version", std::string(Version())}}, 1);
  page.Set("firn_postgres_connections", "PostgreSQL clients that are signed in.", {},
           static_cast<double>(call.services.sessions.Count(postgres::kProtocol)));
  page.Set("firn_writable", "0 while the database is older than its bucket, else 1.", {},
           call.database().CheckWritable() ? 1 : 0);
  call.services.loader.budget().Report(page);
  call.warehouse().indexes->Report(page);
  FIRN_TRY(insight::AddGauges(call.context(), call.catalog().buckets, call.services.meter,
                              FIRN_TRY(HealthOf(call, std::move(tables))), page));
  for (const volume::Volume& volume : FIRN_TRY(VisibleVolumes(call))) {
    const auto set = [&](const char* name, const char* help, int64_t value) {
      page.Set(name, help, {{"volume", volume.name}}, static_cast<double>(value));
    };
    set("firn_volume_files", "Files in a volume.", volume.files);
    set("firn_volume_used_bytes", "Bytes in a volume.", volume.bytes);
    if (volume.quota_bytes)
      set("firn_volume_quota_bytes", "A volume's quota.", *volume.quota_bytes);
  }
  return http::Response{
      200, {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}, page.Text()};
}

}  // namespace firn::api::own
