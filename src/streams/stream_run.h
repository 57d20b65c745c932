#pragma once

#include "load/loader.h"
#include "streams/metrics.h"
#include "streams/streams.h"

namespace firn::streams {

// What one run of a stream's task does, whatever it reads. Its arguments must outlive it.
class StreamRun {
 public:
  StreamRun(catalog::Catalog& given_catalog, load::Loader& given_loader, Streams& all, Stream own,
            tasks::JobControl& job, bool is_failing)
      : catalog(given_catalog),
        loader(given_loader),
        streams(all),
        stream(std::move(own)),
        control(job),
        is_failing_(is_failing) {}

  // Runs `consume`, and shows why it has failed.
  Result<tasks::Next> Until(const std::function<Status(StreamRun&)>& consume);

  int64_t ElapsedMs() const { return catalog.context.clock.ElapsedMs(); }
  // Fails with kCancelled once the stream has changed.
  Status CheckCurrent() const;
  // The same, and also once its table has been rolled back or another server has taken over.
  Status CheckPosition() const;
  // While that holds. It fails only for that.
  Status Sleep(int64_t ms) const;
  Status Report(std::optional<int64_t> lag, bool has_committed);

  // A load that commits only on `position`, and has `next` in its snapshot.
  Result<load::Request> RequestFor(const Position& next, const formats::Options& options);
  void NoteCommit(Position next, int64_t records);

  catalog::Catalog& catalog;
  load::Loader& loader;
  Streams& streams;
  const Stream stream;
  tasks::JobControl& control;
  Position position;

 private:
  Result<Position> Committed() const;
  Status Save(std::optional<int64_t> lag, int64_t rate, Message error);

  bool is_failing_;
  std::optional<StreamState> state_;
  int64_t records_ = 0;
  Rate rate_;
};

// These end only with an error, or when the task is cancelled.
Status ReadTopic(StreamRun& run);
// Gives each topic that the stream's pattern matches a stream of its own.
Status WatchTopics(StreamRun& run);

}  // namespace firn::streams
