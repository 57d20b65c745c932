#include "base/units.h"
#include "cli/commands.h"
#include "cli/commands/inputs.h"
#include "cli/terminal/layout.h"
#include "cli/terminal/meter.h"
#include "formats/shared_files.h"

namespace firn::cli {
namespace {

Result<Json> Send(Session& session, const wire::TableRef& table, std::vector<http::FormFile> files,
                  const JsonObject& options) {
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
  const auto take = [&](std::string_view line) { return meter.Take(line); };
  return session.client().Load(table, options, files, {take});
}

// A server at a local address may still be out of reach, in a container or behind a tunnel.
Result<Json> ShareOrSend(Session& session, const wire::TableRef& table, const Inputs& inputs,
                         const JsonObject& options) {
  if (inputs.shared.empty() || !http::IsLocalUrl(session.client().endpoint().url))
    return Send(session, table, inputs.files, options);
  if (const auto offer = formats::FileOffer::Start(inputs.shared)) {
    std::vector<http::FormFile> files = inputs.files;
    for (const auto& [position, file] : inputs.shared) files[position].size = 0;
    JsonObject with_ticket = options;
    with_ticket[formats::kSharedFilesField] = (*offer)->ticket();
    Result<Json> outcome = Send(session, table, std::move(files), with_ticket);
    if ((*offer)->End() || !Is(outcome, ErrorKind::kInvalid)) return outcome;
  }
  return Send(session, table, inputs.files, options);
}

std::string Render(const Json& outcome) {
  const std::string table = Printable(Text(outcome, "table"));
  if (Find(outcome, "snapshot_id") == nullptr)
    return fmt::format("Nothing was loaded into {}.\n", table);
  std::string text = fmt::format("Loaded {} into {}{}", Counted(outcome, "rows_added", "row"),
                                 IsSet(outcome, "created") ? "the new table " : "", table);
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

Status Load(const GlobalOptions& global, const wire::TableRef& table,
            const std::vector<std::string>& paths, const JsonObject& options) {
  const Inputs inputs = FIRN_TRY(FindInputs(paths));
  for (const std::string& notice : inputs.notices)
    fmt::println(stderr, "note: {}", Printable(notice));
  Session session = FIRN_TRY(Session::Open(global, Session::IfNoData::kCreate));
  const Result<Json> outcome = ShareOrSend(session, table, inputs, options);
  if (Is(outcome, ErrorKind::kOutcomeUnknown)) {
    return OutcomeUnknown(
        "{}; the load may have been committed, which `firn table history` will show{}",
        outcome.error(), paths.empty() ? "" : ". Running it again without --force is safe");
  }
  if (!outcome)
    return paths.empty() ? Coded(kQuotesSql, Failure(outcome.error())) : Failure(outcome.error());
  for (const Json& notice : Items(*outcome, "notices"))
    fmt::println(stderr, "note: {}", Printable(notice.as_string()));
  session.Show(*outcome, Render);
  return {};
}

}  // namespace firn::cli
