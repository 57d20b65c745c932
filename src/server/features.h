#pragma once

#include "authz/inheritance.h"
#include "contracts/quality.h"
#include "delta/delta_mirror.h"
#include "erasure/erasures.h"
#include "imports/importer.h"
#include "insight/surveyor.h"
#include "maintenance/maintenance.h"
#include "pgstream/postgres_streams.h"
#include "replication/replicator.h"
#include "server/server.h"
#include "sql/sessions.h"
#include "streams/stream_runner.h"
#include "volume/volumes.h"

namespace firn::server {

// What the features are made from.
struct FeatureParts {
  catalog::Catalog& catalog;
  catalog::Features& registry;
  Options options;
  const DataFolder& folder;
  storage::ObjectStore& plain_store;
  Sealer sealer;
  Budget& budget;
  query::Queries::Options query_options;
};

// Every feature of the server. A new one takes one line here. Making one starts no work.
class FeatureSet {
  // A feature that adds itself to the registry.
  template <class Feature>
  struct Added : Feature {
    template <class... Arguments>
    explicit Added(FeatureParts& parts, Arguments&&... arguments)
        : Feature(parts.catalog, std::forward<Arguments>(arguments)...) {
      parts.registry.Add(*this);
    }
  };

  FeatureParts parts_;
  const Options& options_ = parts_.options;

 public:
  explicit FeatureSet(FeatureParts parts) : parts_(std::move(parts)) {}
  ~FeatureSet() { parts_.catalog.runner.Join(); }

  replication::Peers peers{parts_.catalog.context.database, parts_.sealer, options_.issuer.ca_file};
  streams::Streams streams{parts_.catalog, parts_.sealer};

  // The catalog calls them in this order.
  Added<query::Queries> queries{parts_, parts_.budget, parts_.query_options};
  Added<sql::Sessions> sessions{parts_};
  Added<maintenance::Maintenance> maintenance{
      parts_, parts_.budget,
      maintenance::Maintenance::Options{options_.auto_maintenance, options_.for_one_command}};
  Added<load::Loader> loader{parts_, parts_.budget};
  Added<pgstream::PostgresStreams> postgres_streams{parts_, parts_.budget, parts_.sealer};
  Added<replication::Replicator> replicator{
      parts_, peers,
      wire::Arn::InS3Tables(options_.identity.region, options_.identity.account,
                            catalog::kDefaultBucket),
      parts_.folder.Scratch()};
  Added<contracts::Quality> quality{parts_, queries, parts_.sealer, options_.issuer.ca_file};
  Added<imports::Importer> importer{
      parts_, parts_.sealer,
      imports::Importer::Options{parts_.budget, parts_.folder.root, options_.issuer.ca_file}};
  Added<streams::StreamRunner> stream_runner{parts_, loader, streams, importer};
  Added<delta::DeltaMirror> mirror{parts_, parts_.budget};
  Added<authz::Inheritance> inheritance{parts_};
  Added<insight::Surveyor> surveyor{parts_};
  Added<volume::Volumes> volumes{parts_, parts_.plain_store};
  Added<erasure::Erasures> erasures{parts_, parts_.sealer, maintenance.maintainer(), replicator,
                                    queries};
};

}  // namespace firn::server
