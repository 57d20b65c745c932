#pragma once

#include <memory>
#include <optional>
#include <string>

#include "access/throttle.h"
#include "api/direct_options.h"
#include "api/identity.h"
#include "maintenance/spark_options.h"
#include "server/data_folder.h"

namespace firn::server {

inline constexpr int64_t kLeastMemory = int64_t{64} << 20;

struct Options {
  std::string listen = "127.0.0.1:8181";
  std::string public_url;
  std::string tls_certificate;
  std::string tls_key;
  bool allow_plain_http = false;  // Beyond loopback.
  std::string storage;
  std::string cold_storage;
  std::string database;  // PostgreSQL's URL.
  api::DirectOptions direct;
  maintenance::SparkOptions spark;
  std::string encryption_key;
  access::IssuerOptions issuer;
  access::Quota quota;
  int64_t memory = 0;         // 0 for a share of the machine's.
  int64_t query_memory = 0;   // 0 for a share of `memory`.
  int64_t ingest_buffer = 0;  // 0 for an eighth of `memory`.
  int64_t query_timeout_ms = 10 * kMinuteMs;
  int64_t disk_reserve = int64_t{64} << 20;
  int64_t index_cache = int64_t{20} << 30;
  api::Identity identity;
  bool auto_maintenance = true;
  // Root's, if this is the first start.
  std::optional<access::KeyPair> first_keys;
  // Runs for one command: it is not advertised, and starts no work by itself.
  bool for_one_command = false;
};

// A running firn. Dropping it drains it: requests under way finish, and jobs are cancelled.
class Server {
 public:
  static Result<std::unique_ptr<Server>> Start(const DataFolder& folder, FolderLock lock,
                                               const Options& options);
  virtual ~Server() = default;

  // Where this machine reaches it.
  virtual const std::string& url() const = 0;
  virtual const access::KeyPair& root_keys() const = 0;
  // To the console at `url`, for root.
  virtual Result<std::string> SignInLink(std::string_view url) const = 0;
  // For people: where the tables' files are.
  virtual std::string StorageDescription() const = 0;
};

// A server runs this program as `firn query-worker FOLDER` for its queries.
inline constexpr std::string_view kQueryWorker = "query-worker";
Status RunQueryWorker(const DataFolder& folder);

}  // namespace firn::server
