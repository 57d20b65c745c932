#pragma once

#include "iceberg/manifest.h"
#include "iceberg/positions.h"

namespace firn::iceberg {

// Builds a Puffin file of deletion vectors.
class PuffinWriter {
 public:
  // Returns the vector's manifest entry, but for the path and size of this file.
  DataFile Add(const DataFile& data, const Positions& deleted);
  std::string Finish() &&;

 private:
  std::string blobs_;
  JsonArray described_;
};

}  // namespace firn::iceberg
