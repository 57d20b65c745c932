#pragma once

#include <string>

#include "access/keyring.h"
#include "access/throttle.h"
#include "api/identity.h"
#include "catalog/catalog.h"
#include "erasure/erasures.h"
#include "http/message.h"
#include "insight/usage.h"
#include "load/loader.h"
#include "maintenance/maintenance.h"
#include "query/queries.h"
#include "replication/peers.h"
#include "replication/replications.h"
#include "sql/kept_sessions.h"

namespace firn::load {
class RowBuffer;
}
namespace firn::streams {
class Streams;
}
namespace firn::pgstream {
class PostgresStreams;
}
namespace firn::imports {
class Importer;
}
namespace firn::insight {
class Meter;
class Surveyor;
}  // namespace firn::insight
namespace firn::volume {
class Volumes;
}
namespace firn::contracts {
class Quality;
}

namespace firn::api {

class DirectS3;

// What the protocols call.
struct Services {
  catalog::Catalog& catalog;
  maintenance::Maintenance& maintenance;
  erasure::Erasures& erasures;
  load::Loader& loader;
  load::RowBuffer& rows;
  streams::Streams& streams;
  pgstream::PostgresStreams& postgres_streams;
  contracts::Quality& quality;
  insight::Surveyor& surveyor;
  insight::Meter& meter;
  query::Queries& queries;
  sql::Sessions& sessions;
  access::Keyring& keyring;
  access::Throttle& throttle;
  replication::Peers& peers;
  imports::Importer& importer;
  volume::Volumes& volumes;
  const DirectS3* direct;  // Null while every file passes through firn.
  std::function<void(const access::KeyPair&)> on_root_keys;
  // Empty to use the host by which each client reached the server.
  std::string public_url;
  Identity identity;
  // The requests behind recent scan plans, by table and plan id. Null once cancelled.
  mutable LruCache<Json> plans{16 * kMiB};
  mutable replication::Replications replications{catalog.context, catalog.queue, catalog.changes};
  mutable sql::KeptSessions kept_sessions{Sql(), sessions};

  sql::Parts Sql() const { return {catalog, queries, loader}; }
  std::string BucketArn(std::string_view bucket) const;

  // Where this client should send its other requests.
  std::string UrlFor(const http::Request& request) const;
};

}  // namespace firn::api
