#include "server/server.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "api/console.h"
#include "api/direct_s3.h"
#include "api/postgres/postgres.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/routine.h"
#include "catalog/files/index_upkeep.h"
#include "http/server.h"
#include "insight/meter.h"
#include "load/row_buffer.h"
#include "maintenance/spark.h"
#include "query/channel.h"
#include "server/heartbeat.h"
#include "server/routing.h"
#include "server/state.h"

namespace firn::server {
namespace {

constexpr int64_t kWorkerCacheBytes = 64 * kMiB;

Result<std::string> CheckedUrl(std::string_view flag, std::string url) {
  url = WithoutLastSlash(url);
  std::string_view host = url;
  if (url.empty() || ((Consume(host, "http://") || Consume(host, "https://")) && !host.empty() &&
                      PercentEncode(host, ":[]") == host)) {
    return url;
  }
  return Invalid("{} is '{}'; write it as https://HOST or http://HOST:PORT, with no path", flag,
                 url);
}

Result<std::optional<http::Tls>> TlsFor(const Options& options, const http::Address& address) {
  if (options.tls_certificate.empty() != options.tls_key.empty())
    return Invalid("give both --tls-cert and --tls-key");
  if (!options.tls_key.empty())
    return FIRN_TRY(http::Tls::Load(options.tls_certificate, options.tls_key));
  if (options.allow_plain_http || FIRN_TRY(address.IsLoopback())) return std::nullopt;
  return Invalid(
      "other machines can reach {}, and would send keys and data in the clear; give --tls-cert and "
      "--tls-key, or --allow-plain-http if a proxy or the network protects them",
      options.listen);
}

Status SaveCredential(const DataFolder& folder, const access::KeyPair& keys) {
  return WriteFile(folder.Credential(), keys.access_key + ":" + keys.secret_key, 0600);
}

Result<access::KeyPair> EnsureRootKeys(const DataFolder& folder, access::Keyring& keyring,
                                       const std::optional<access::KeyPair>& given,
                                       bool has_others) {
  const Result<std::optional<access::KeyPair>> stored = keyring.RootKeys();
  if (Is(stored, ErrorKind::kUnauthenticated)) {
    if (has_others) {
      return Invalid(
          "the database's keys are under another master key; give every server the same "
          "FIRN_MASTER_KEY, or copy the first one's master.key to {}",
          folder.MasterKey().string());
    }
    Log(LogLevel::kWarning, "{} is new, so root's keys are set anew", folder.MasterKey().string());
  } else if (const std::optional<access::KeyPair> keys = FIRN_TRY(stored)) {
    if (given && (given->access_key != keys->access_key || given->secret_key != keys->secret_key)) {
      Log(LogLevel::kWarning,
          "FIRN_ACCESS_KEY and FIRN_SECRET_KEY are not root's, as they count only on the first "
          "start; `firn user rotate root` makes new ones");
    }
    return *keys;
  }
  access::KeyPair keys = given.value_or(access::KeyPair::Generate());
  if (given) {
    unlink(folder.Credential().c_str());
  } else {
    FIRN_TRY(SaveCredential(folder, keys));
  }
  FIRN_TRY(keyring.SetRootKeys(keys));
  return keys;
}

// The allocators keep freed memory, which spares the next work the zeroing of fresh pages. This
// gives it back once the process has outgrown its budget, or has come to rest.
class MemoryTrimmer {
 public:
  explicit MemoryTrimmer(int64_t budget) : limit_(std::max(budget, 128 * kMiB)) {}

  // Returns how soon to look again.
  int64_t operator()(const std::stop_token& /*stop*/) {
    const int64_t resident = query::ResidentBytes();
    const int64_t now_ms = SystemClock().ElapsedMs();
    const std::clock_t used = std::clock();
    if (used - std::exchange(used_, used) > kBusyTicks) busy_ms_ = now_ms;
    const bool is_resting = now_ms - busy_ms_ > kRestMs && resident > trimmed_ + 4 * kMiB;
    if (resident <= limit_ && !is_resting) return resident > limit_ / 2 ? 25 : 250;
    ReleaseFreedMemory();
    trimmed_ = query::ResidentBytes();
    return 25 + 10 * (SystemClock().ElapsedMs() - now_ms);
  }

 private:
  static constexpr std::clock_t kBusyTicks = CLOCKS_PER_SEC / 100;
  static constexpr int64_t kRestMs = 2 * kSecondMs;

  int64_t limit_;
  int64_t trimmed_ = 0;
  int64_t busy_ms_ = 0;
  std::clock_t used_ = 0;
};

// Members stand in the order in which they need each other, and so end in the reverse.
class Running final : public Server {
 public:
  Running(DataFolder folder, FolderLock lock)
      : folder_(std::move(folder)), lock_(std::move(lock)) {}
  ~Running() override {
    if (!services_) return;
    tasks::Runner& runner = state_->catalog->runner;
    runner.Stop();  // So that no request is left waiting for a job.
    http_.reset();
    runner.Join();
    if (!state_->database->CheckWritable()) return;
    if (is_for_one_command_) LogIfFailed("completing the command", runner.CompleteCommand());
    if (is_for_one_command_ && state_->indexes->HasBeenUsed())
      LogIfFailed("removing key indexes", catalog::PruneIndexes(state_->catalog->tables, {}));
    LogIfFailed("saving the volumes' attributes", state_->features->volumes.SaveJournals());
  }

  Status Start(const Options& options) {
    std::string public_url = FIRN_TRY(CheckedUrl("--public-url", options.public_url));
    FIRN_TRY(CheckedUrl("--direct-s3-url", options.direct.url));
    FIRN_TRY(maintenance::Spark::CheckOptions(options.spark));
    http::Address address = FIRN_TRY(http::Address::Parse(options.listen));
    FIRN_TRY(access::Issuer::CheckOptions(options.issuer));
    const std::optional<http::Tls> tls = FIRN_TRY(TlsFor(options, address));
    Descriptor listener = FIRN_TRY(http::Listen(address));
    url_ = address.LocalUrl(tls ? "https" : "http");

    std::string master_key = FIRN_TRY(folder_.LoadMasterKey());
    state_ = FIRN_TRY(State::Open(folder_, options, master_key));
    db::Database& database = *state_->database;
    catalog::Catalog& catalog = *state_->catalog;
    FeatureSet& features = *state_->features;
    keyring_ = FIRN_TRY(
        access::Keyring::Open(database, SystemClock(), std::move(master_key), options.issuer));
    FIRN_TRY(state_->StartRecords());
    root_keys_ =
        FIRN_TRY(EnsureRootKeys(folder_, *keyring_, options.first_keys,
                                database.IsShared() && catalog.context.warehouse.store.IsRemote()));
    FIRN_TRY(folder_.RememberDatabase(options.database));
    if (options.direct.IsOn())
      direct_ = FIRN_TRY(api::DirectS3::Open(options.direct, catalog.context,
                                             options.identity.vended_key_lifetime_ms));
    if (!options.spark.master.empty()) {
      features.maintenance.maintainer().UseSpark(
          spark_.emplace(options.spark, *keyring_, public_url.empty() ? url_ : public_url));
    }

    auditor_ = std::jthread([&catalog](const std::stop_token& stop) { catalog.audit.Run(stop); });
    heartbeat_.emplace(catalog);
    trimmer_.emplace("giving back memory", 0, MemoryTrimmer(state_->budget->all().memory));
    if (!options.for_one_command) {
      index_upkeep_.emplace("removing key indexes", catalog::kIndexUpkeepMs,
                            [&catalog](const std::stop_token& stop) -> Result<int64_t> {
                              FIRN_TRY(catalog::PruneIndexes(catalog.tables, stop));
                              return catalog::kIndexUpkeepMs;
                            });
    }
    if (database.CheckWritable()) FIRN_TRY(state_->registry.Each(&catalog::Feature::Resume));
    features.sessions.Start();
    rows_.emplace(catalog, features.loader,
                  options.ingest_buffer > 0
                      ? options.ingest_buffer
                      : std::max(state_->budget->cache_bytes(), load::kBatchBytes),
                  static_cast<int64_t>(http::ConnectionLimit()));
    meter_.emplace(catalog.context, catalog.queue);
    throttle_.emplace(SystemClock(), options.quota);
    const auto on_root_keys = [this](const access::KeyPair& keys) {
      if (std::filesystem::exists(folder_.Credential()))
        LogIfFailed("saving root's new keys", SaveCredential(folder_, keys));
    };
    services_.emplace(catalog, features.maintenance, features.erasures, features.loader, *rows_,
                      features.streams, features.postgres_streams, features.quality,
                      features.surveyor, *meter_, features.queries, features.sessions, *keyring_,
                      *throttle_, features.peers, features.importer, features.volumes,
                      direct_.get(), on_root_keys, std::move(public_url), options.identity);
    is_for_one_command_ = options.for_one_command;
    catalog.runner.Start(is_for_one_command_ ? tasks::Runner::Mode::kOneCommand
                                             : tasks::Runner::Mode::kServer);
    http_.emplace(
        std::move(listener), tls,
        [this](const http::Request& request) { return Route(*services_, request); },
        std::bind_front(api::postgres::Serve, std::cref(*services_)));
    return options.for_one_command ? Status() : lock_.Advertise(url_, tls ? tls->Pin() : "");
  }

  const std::string& url() const override { return url_; }
  const access::KeyPair& root_keys() const override { return root_keys_; }
  Result<std::string> SignInLink(std::string_view url) const override {
    return api::console::SignInLink(*services_, url, root_keys_.access_key);
  }
  std::string StorageDescription() const override {
    const table::Warehouse& warehouse = *state_->storage.warehouse;
    return warehouse.store.IsRemote() ? warehouse.Uri("")
                                      : (folder_.Objects() / warehouse.bucket).string();
  }

 private:
  const DataFolder folder_;
  const FolderLock lock_;
  std::string url_;
  bool is_for_one_command_ = false;
  access::KeyPair root_keys_;
  std::unique_ptr<State> state_;
  std::unique_ptr<access::Keyring> keyring_;
  std::unique_ptr<api::DirectS3> direct_;
  std::optional<maintenance::Spark> spark_;
  std::jthread auditor_;
  std::optional<Heartbeat> heartbeat_;
  std::optional<Routine> trimmer_;
  std::optional<Routine> index_upkeep_;
  std::optional<load::RowBuffer> rows_;
  std::optional<insight::Meter> meter_;
  std::optional<access::Throttle> throttle_;
  std::optional<api::Services> services_;
  std::optional<http::Server> http_;
};

}  // namespace

Result<std::unique_ptr<Server>> Server::Start(const DataFolder& folder, FolderLock lock,
                                              const Options& options) {
  auto server = std::make_unique<Running>(folder, std::move(lock));
  FIRN_TRY(server->Start(options));
  return server;
}

Status RunQueryWorker(const DataFolder& folder) {
  // Ctrl-C reaches a terminal's whole group, and is for the server to act on.
  std::ignore = std::signal(SIGINT, SIG_IGN);
  if (!folder.IsSetUp()) return NotFound("there is no firn data in {}", folder.root.string());
  const auto database = FIRN_TRY(folder.OpenDatabase());
  const StorageRoot storage = FIRN_TRY(ReadStorage(folder, *database));
  table::Warehouse& warehouse = *storage.warehouse;
  const catalog::Links links(*database);
  warehouse.linked = &links;
  warehouse.scratch = folder.Scratch();
  table::IndexCache indexes(folder.Indexes());
  warehouse.indexes = &indexes;
  table::ManifestCache manifests(kWorkerCacheBytes);
  const catalog::Features none;
  catalog::Catalog catalog({*database, warehouse, manifests, SystemClock(), RandomIds(), none},
                           kWorkerCacheBytes / 4);
  warehouse.on_read = [&](std::string_view key) {
    // Noting a read looks at the table's metadata itself.
    if (!key.contains("/metadata/")) catalog.tiering.NoteRead(key);
  };
  query::ServeQueries(catalog, STDIN_FILENO);
  return {};
}

}  // namespace firn::server
