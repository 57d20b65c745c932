#pragma once

#include <set>
#include <string>
#include <vector>

#include "maintenance/rewrite.h"

namespace firn::maintenance {

// Carries the deletes that reach a rewrite's inputs after they were read over to its outputs. Its
// arguments must outlive it.
//
// Both steps take a later version of the table, and `live` must be at its head. They fail with
// kConflict if the outputs can no longer stand for the inputs. A failure changes nothing.
class DeleteCarrier {
 public:
  // `rewrite` has read `run`'s head, and has succeeded.
  DeleteCarrier(const Run& run, const Rewrite& rewrite);

  // Before the commit queue, so that little is left to do in there.
  Status CatchUp(const table::Manifests& table, const table::LiveFiles& live);
  // In the commit queue: adds the rewrite and its deletes to `change`, and returns how many rows
  // those delete. It keeps nothing, since the version that it is shown may never be published.
  Result<int64_t> AddTo(table::SnapshotChange& change, const table::Manifests& table,
                        const table::LiveFiles& live);

  // The URIs of all the delete files that it has stored, used or not.
  const std::vector<std::string>& written() const { return written_; }

 private:
  struct Input {
    std::set<std::string> deletes;  // The identities of the delete files that `dead` covers.
    iceberg::Positions dead;        // Rows that have died since the rewrite read the file.
    bool is_gone = false;
  };
  struct State {
    std::vector<Input> inputs;
    std::vector<iceberg::Positions> carried;  // By output.
    std::vector<iceberg::DataFile> files;     // They delete exactly those rows.
  };

  Result<State> Advance(const table::Manifests& table, const table::LiveFiles& live);
  Result<std::vector<Input>> ReadInputs(const table::Manifests& table,
                                        const table::LiveFiles& live) const;
  Status Write(const table::Manifests& table, std::span<const iceberg::Positions> fresh,
               State& next);

  const Run& run_;
  const Rewrite& rewrite_;
  State state_;
  std::vector<std::string> written_;
};

}  // namespace firn::maintenance
