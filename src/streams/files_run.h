// Streams that load each new file of a folder or a bucket once.
#pragma once

#include "imports/importer.h"
#include "streams/stream_run.h"

namespace firn::streams {

struct SetAsideFile {
  std::string uri;
  std::string reason;
};

// How many there are, and the first few.
struct SetAsideFiles {
  int64_t count = 0;
  std::vector<SetAsideFile> first;
};
Result<SetAsideFiles> SetAsideBy(db::Database& database, const Stream& stream);

// Fails unless the server may read the stream's files. A table that does not exist is made of the
// first of them that can be loaded.
Status PrepareFiles(const Stream& stream, const Properties& settings,
                    const imports::Importer& importer, load::Loader& loader, load::Request table,
                    bool exists);

// Ends only with an error, or when the task is cancelled.
Status ReadFiles(StreamRun& run, const imports::Importer& importer);

}  // namespace firn::streams
