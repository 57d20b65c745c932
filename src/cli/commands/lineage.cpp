#include "cli/commands.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

std::string SourcesOf(const Json& step) {
  std::string text =
      Joined(Items(step, "files"), [](const Json& file) { return Text(file, "name"); });
  if (const int64_t more = Number(step, "file_count") - std::ssize(Items(step, "files")); more > 0)
    text += fmt::format(" and {} more", more);
  if (Find(step, "requests") != nullptr) text = Counted(step, "requests", "request");
  const Json* stream = Find(step, "stream");
  const Json* offsets = stream == nullptr ? nullptr : Find(*stream, "offsets");
  if (stream != nullptr && Find(*stream, "lsn") != nullptr) {
    text = fmt::format("the database {} up to {}", Text(*stream, "source"), Text(*stream, "lsn"));
  } else if (offsets != nullptr && offsets->is_object()) {
    text = "the topic " + Text(*stream, "topic");
    for (const auto& [partition, range] : offsets->get_object())
      text += fmt::format(" {}:{}", std::string_view(partition), Serialize(range));
  }
  return text.empty() ? "" : " from " + text;
}

std::string LineageText(const Json& table, const std::string& indent) {
  std::string text = indent + Printable(Text(table, "table")) + '\n';
  for (const Json& step : Items(table, "snapshots")) {
    const std::string by = Find(step, "run_id") == nullptr ? "by " + Text(step, "engine")
                                                           : "run " + Text(step, "run_id");
    text += Printable(fmt::format("{}  {} {} of {}{} (snapshot {}{})", indent,
                                  ExactMoment(step, "committed_at"), Text(step, "operation"),
                                  Counted(step, "rows_added", "row"), SourcesOf(step),
                                  Text(step, "id"), by == "by " ? "" : ", " + by)) +
            '\n';
    for (const Json& input : Items(step, "inputs")) text += LineageText(input, indent + "    ");
  }
  const std::map<std::string, std::string> ends{
      {"limit", "and earlier ones; --limit shows more"},
      {"shown", "and earlier ones, as above"},
      {"expired", "earlier snapshots have expired"},
      {"hidden", "it is gone, or you may not see its history"}};
  if (const auto end = ends.find(Text(table, "ends")); end != ends.end())
    text += fmt::format("{}  ({})\n", indent, end->second);
  return text;
}

}  // namespace

std::string RenderLineage(const Json& table) { return LineageText(table, ""); }

}  // namespace firn::cli
