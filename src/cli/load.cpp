#include <unistd.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/layout.h"

namespace firn::cli {
namespace {

// On a terminal, one line that is drawn again and again. In a log, a line now and then.
class Meter {
 public:
  ~Meter() {
    if (on_terminal_ && is_drawn_) std::ignore = std::fputs("\r\x1b[K", stderr);
  }

  void Show(std::string_view phase, int64_t done, int64_t total) {
    const int64_t now_ms = SystemClock().ElapsedMs();
    if (now_ms < shown_ms_ + (on_terminal_ ? 100 : 5 * kSecondMs)) return;
    shown_ms_ = now_ms;
    is_drawn_ = true;
    std::string figure = total == 0 ? "" : ProgressBar(done, total);
    if (phase == "writing") figure = fmt::format("{} of {}", WithCommas(done), Count(total, "row"));
    fmt::print(stderr, "{}{:9}{}{}", on_terminal_ ? "\r\x1b[K" : "", phase, figure,
               on_terminal_ ? "" : "\n");
  }

 private:
  const bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  int64_t shown_ms_ = SystemClock().ElapsedMs();
  bool is_drawn_ = false;
};

Result<Json> Send(Session& session, const client::TableRef& table,
                  std::vector<http::FormFile> files, const JsonObject& options) {
  Meter meter;
  int64_t sent = 0;
  int64_t total = 0;
  for (http::FormFile& file : files) {
    total += file.size;
    file.read = [&, read = std::move(file.read)](int64_t offset, std::span<char> out) {
      meter.Show("reading", sent += std::ssize(out), total);
      return read(offset, out);
    };
  }
  const auto take = [&](std::string_view line) -> Status {
    const Json progress = FIRN_TRY(ParseJson(line)).at("progress");
    meter.Show(Printable(Text(progress, "phase")), Number(progress, "done"),
               Number(progress, "total"));
    return {};
  };
  return session.client().Load(table, options, files, {take});
}

std::string Render(const Json& outcome) {
  const std::string table = Printable(Text(outcome, "table"));
  if (Find(outcome, "snapshot_id") == nullptr)
    return fmt::format("Nothing was loaded into {}.\n", table);
  std::string text = fmt::format("Loaded {} into {}{}", Count(Number(outcome, "rows_added"), "row"),
                                 Text(outcome, "created") == "true" ? "the new table " : "", table);
  if (const int64_t rows = Number(outcome, "rows_removed"); rows > 0)
    text += ", in place of " + Count(rows, "row");
  text += fmt::format(" (snapshot {}).\n", Text(outcome, "snapshot_id"));
  if (const int64_t rows = Number(outcome, "rows_superseded"); rows > 0)
    text += fmt::format("Left out {} whose key came again later.\n", Count(rows, "row"));
  if (const int64_t rows = Number(outcome, "rows_quarantined"); rows > 0) {
    text += fmt::format("Set {} aside in {}.\n", Count(rows, "bad row"),
                        Printable(Text(outcome, "quarantine_table")));
  }
  return text;
}

}  // namespace

Status Load(const GlobalOptions& global, const client::TableRef& table,
            const std::vector<std::string>& paths, const JsonObject& options) {
  Inputs inputs = FIRN_TRY(FindInputs(paths));
  for (const std::string& notice : inputs.notices)
    fmt::println(stderr, "note: {}", Printable(notice));
  Session session = FIRN_TRY(Session::Open(global, Session::IfNoData::kCreate));
  const Result<Json> outcome = Send(session, table, std::move(inputs.files), options);
  if (Is(outcome, ErrorKind::kOutcomeUnknown)) {
    return OutcomeUnknown(
        "{}; the load may have been committed, which `firn table history` will show{}",
        outcome.error().message, paths.empty() ? "" : ". Running it again without --force is safe");
  }
  if (!outcome)
    return paths.empty() ? Coded(kQuotesSql, Failure(outcome.error())) : Failure(outcome.error());
  for (const Json& notice : Items(*outcome, "notices"))
    fmt::println(stderr, "note: {}", Printable(notice.as_string()));
  session.Show(*outcome, Render);
  return {};
}

}  // namespace firn::cli
