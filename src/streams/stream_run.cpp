#include "streams/stream_run.h"

namespace firn::streams {
namespace {

constexpr int64_t kRestartMs = 100;
constexpr int64_t kSleepStepMs = 100;

}  // namespace

Result<tasks::Next> StreamRun::Until(const std::function<Status(StreamRun&)>& consume) {
  state_ = FIRN_TRY(streams.StateOf(stream));
  const Status ended = Catching(ErrorKind::kInternal, [&]() -> Status {
    position = FIRN_TRY(Committed());
    return consume(*this);
  });
  // The stream has changed, its table was rolled back, or another server has taken over.
  if (ended || Is(ended, ErrorKind::kCancelled))
    return tasks::Next{catalog.context.clock.NowMs() + kRestartMs};
  FIRN_TRY(Save(std::nullopt, 0, Compose("{}", ended.error())));
  // The cause may quote a record, and so stays out of the log.
  return Unavailable("`firn stream list` shows why the stream {} is failing", stream.name);
}

Status StreamRun::CheckCurrent() const {
  const bool is_current = FIRN_TRY(catalog.context.database.Fetch(
      [this](db::Session& session) { return Streams::IsCurrent(session, stream); }));
  return is_current ? Status() : Cancelled("it has been paused or removed");
}

Result<Position> StreamRun::Committed() const {
  return stream.PositionIn(FIRN_TRY(catalog.tables.LoadById(stream.table_id))->metadata);
}

Status StreamRun::CheckPosition() const {
  FIRN_TRY(catalog.context.database.Read(
      [&](db::Session& session) { return control.lease.CheckHeld(session); }));
  return FIRN_TRY(Committed()) == position ? Status() : Cancelled("the table has other offsets");
}

Status StreamRun::Sleep(int64_t ms) const {
  for (const int64_t end_ms = After(ElapsedMs(), ms); ElapsedMs() < end_ms;) {
    catalog.context.clock.Sleep(std::min(kSleepStepMs, end_ms - ElapsedMs()));
    FIRN_TRY(control.Advance());
    FIRN_TRY(CheckCurrent());
  }
  return {};
}

Status StreamRun::Save(std::optional<int64_t> lag, int64_t rate, Message error) {
  if (state_ && state_->lag == lag && state_->rate == rate && state_->error == error) return {};
  const bool goes_on = state_ && state_->error.text.empty() == error.text.empty();
  const StreamState state{lag, std::move(error),
                          goes_on ? state_->since_ms : catalog.context.clock.NowMs(), rate};
  FIRN_TRY(streams.SaveState(stream, state));
  state_ = state;
  return {};
}

Status StreamRun::Report(std::optional<int64_t> lag, bool has_committed) {
  // It counts as mended once it has committed, or has nothing to commit.
  if (has_committed || lag == 0) is_failing_ = false;
  return is_failing_ ? Status() : Save(lag, rate_.At(ElapsedMs(), records_), {});
}

Result<load::Request> StreamRun::RequestFor(const Position& next, const formats::Options& options) {
  load::Request request{FIRN_TRY(catalog.tables.FindById(stream.table_id)).name, options};
  request.table_id = stream.table_id;
  request.summary = {stream.MarkOf(next)};
  request.author = {.actor = {.principal = "firn:stream", .request = stream.name},
                    .lease = control.lease};
  request.progress = [this](const load::Progress&) { return control.Advance(); };
  request.confirm = [this](const iceberg::TableMetadata& now) -> Status {
    FIRN_TRY(CheckCurrent());
    return FIRN_TRY(stream.PositionIn(now)) == position ? Status()
                                                        : Cancelled("the table has other offsets");
  };
  request.also = [this](db::Session& session, const load::Outcome&) {
    return Streams::IsCurrent(session, stream).and_then([](bool is) {
      return is ? Status() : catalog::LostSwap();
    });
  };
  return request;
}

void StreamRun::NoteCommit(Position next, int64_t records) {
  position = std::move(next);
  records_ += records;
  CountRecords(stream.name, records);
}

}  // namespace firn::streams
