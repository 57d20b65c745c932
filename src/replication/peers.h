#pragma once

#include <string>
#include <vector>

#include "base/sealer.h"
#include "client/client.h"
#include "db/database.h"

namespace firn::replication {

// Another firn server that takes replicas. Its name stands as the region in its buckets' ARNs.
struct Peer {
  std::string name;
  client::Endpoint endpoint;
};

// Safe to share between threads. The arguments must outlive it.
class Peers {
 public:
  Peers(db::Database& database, const Sealer& sealer, std::string ca_file)
      : database_(database), sealer_(sealer), ca_file_(std::move(ca_file)) {}

  // Tries its keys first. One of that name is replaced.
  Status Put(Peer peer);
  Status Remove(std::string_view name);
  Result<Peer> Find(std::string_view name) const;
  // Without their secrets.
  Result<std::vector<Peer>> List() const;

 private:
  db::Database& database_;
  const Sealer& sealer_;
  const std::string ca_file_;
};

}  // namespace firn::replication
