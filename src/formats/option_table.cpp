#include "formats/option_table.h"

#include <fmt/ranges.h>

#include "base/message_parts.h"
#include "base/text.h"

namespace firn::formats {
namespace {

// The value's place among the option's choices.
Result<size_t> ChoiceIn(const OptionSpec& option, const Json& json) {
  const std::string text = FIRN_TRY(Get<std::string>(json, option.name));
  const auto choices = Split(option.choices, ' ');
  const auto found = std::ranges::find(choices, Lower(text));
  if (found != choices.end()) return found - choices.begin();
  return Invalid("{} is '{}'; it must be one of '{}'", option.name, text,
                 fmt::to_string(fmt::join(choices, "', '")));
}

// One overload for each type of value that Options holds.
template <class T>
Status ReadOption(const OptionSpec& option, const Json& json, T& value) {
  if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(FIRN_TRY(ChoiceIn(option, json)));
  } else {
    value = FIRN_TRY(Get<T>(json, option.name));
  }
  return {};
}

Status ReadOption(const OptionSpec& option, const Json& json, std::string& text) {
  text = option.choices.empty()
             ? FIRN_TRY(Get<std::string>(json, option.name))
             : std::string(Split(option.choices, ' ')[FIRN_TRY(ChoiceIn(option, json))]);
  return {};
}

Status ReadOption(const OptionSpec& option, const Json& json, char& character) {
  std::string text;
  FIRN_TRY(ReadOption(option, json, text));
  if (text == "tab" || text == "\\t") text = "\t";
  if (text == "none") text.clear();
  if (text.size() > 1 || text == "\n" || text == "\r")
    return Invalid("{} is '{}'; it must be one ASCII character, 'tab' or 'none'", option.name,
                   text);
  character = text.empty() ? '\0' : text.front();
  return {};
}

Status ReadOption(const OptionSpec& option, const Json& json, std::vector<std::string>& texts) {
  texts = FIRN_TRY(GetList(json, option.name, As<std::string>));
  return {};
}

Result<iceberg::Field> ParseTyped(const Json& json) {
  const std::string text = FIRN_TRY(As<std::string>(json));
  const size_t sign = text.rfind('=');
  if (sign == std::string::npos || sign == 0)
    return Invalid("write a column's type as NAME=TYPE, such as zip=string, not '{}'", text);
  return iceberg::Field{.name = text.substr(0, sign),
                        .type = FIRN_TRY(iceberg::ParsePrimitiveType(Trim(text.substr(sign + 1))))};
}

Status ReadOption(const OptionSpec& option, const Json& json, std::vector<iceberg::Field>& types) {
  types = FIRN_TRY(GetList(json, option.name, ParseTyped));
  return {};
}

Status ReadOption(const OptionSpec& option, const Json& json, const std::chrono::time_zone*& zone) {
  const std::string name = FIRN_TRY(Get<std::string>(json, option.name));
  const Status found = Catching(ErrorKind::kInvalid, [&] {
    zone = std::chrono::locate_zone(name);
    return Status();
  });
  if (found) return {};
  return Invalid("there is no time zone '{}'; write it as UTC or Europe/Oslo", name);
}

template <class T>
Status ReadOption(const OptionSpec& option, const Json& json, std::optional<T>& value) {
  return ReadOption(option, json, value.emplace());
}

// `Path` leads from Options to one of its members, or to a member of that.
template <auto... Path>
Status Into(const OptionSpec& option, const Json& json, Options& options) {
  return ReadOption(option, json, (options.*....*Path));
}

Status StoreOnError(const OptionSpec& option, const Json& json, Options& options) {
  options.quarantine = FIRN_TRY(ChoiceIn(option, json)) == 1;
  options.refuses_any = !options.quarantine;
  return {};
}

Status StoreMaxBadRows(const OptionSpec& option, const Json& json, Options& options) {
  const std::string text = FIRN_TRY(Get<std::string>(json, option.name));
  const double percent =
      text.ends_with('%') ? ParseDouble(text.substr(0, text.size() - 1)).value_or(-1) : -1;
  options.max_bad_percent = percent;
  if (percent >= 0 && percent <= 100) return {};
  return Invalid("--max-bad-rows is '{}'; write it as a share from 0% to 100%", text);
}

constexpr OptionUse kForAll = kForLoad | kForRows | kForStream | kForReplay;
constexpr OptionUse kForAllButStreams = kForAll & ~kForStream;

constexpr OptionSpec kOptionTable[] = {
    {"query", kForLoad, OptionType::kText, "query SQL",
     "Load this query's result, in place of files", nullptr},
    {"namespace", kForLoad, OptionType::kText, "namespace NAME",
     "For the query's tables that are named without one", nullptr},
    {"mode", kForLoad, OptionType::kText, "mode MODE",
     "append (the default), overwrite, upsert, or cdc for Debezium's events", Into<&Options::mode>,
     "append overwrite upsert cdc"},
    {"mode", kForRows | kForStream, OptionType::kText, "mode MODE",
     "append (the default), upsert, or cdc for Debezium's events", nullptr, "append upsert cdc"},
    {"mode", kForReplay, OptionType::kText, "mode MODE",
     "append, upsert or cdc (default: cdc for a table that change events keep; after upserts it "
     "must be given; else append)",
     nullptr, "append upsert cdc"},
    {"where", kForLoad, OptionType::kText, "where EXPR",
     "The rows that an overwrite replaces (default: all)", Into<&Options::where>},
    {"only_partitions", kForLoad, OptionType::kOn, "only-partitions",
     "An overwrite replaces just the partitions that its rows are in",
     Into<&Options::only_partitions>},
    {"branch", kForLoad, OptionType::kText, "branch NAME",
     "The branch to change (default main); a new one starts at main", Into<&Options::branch>},
    {"key", kForAll, OptionType::kNames, "key A,B",
     "The columns that an upsert or cdc matches on (default: the contract's)", Into<&Options::key>},
    {"evolve", kForAll, OptionType::kOn, "evolve", "Add columns and widen types as the rows need",
     Into<&Options::evolve>},
    {"order_by", kForAll, OptionType::kNames, "order-by A,B",
     "The fields of an event's source that order it", Into<&Options::order_by>},
    {"keep_log", kForAll, OptionType::kOn, "keep-log", "Also keep each event in TABLE_changes",
     Into<&Options::keeps_log>},
    {"missing", kForAllButStreams | kForFiles, OptionType::kText, "missing ACTION",
     "For the columns that an upsert lacks: keep their values, or null", Into<&Options::missing>,
     "keep null"},
    {"run_id", kForAllButStreams, OptionType::kText, "run-id TEXT",
     "For the rows' lineage (default: a fresh one)", Into<&Options::run_id>},
    {"force", kForLoad, OptionType::kOn, "force", "Also append files that were loaded before",
     Into<&Options::force>},
    {"skip_loaded", kForLoad, OptionType::kOn, "skip-loaded",
     "Skip such files even if rows were removed since", Into<&Options::skip_loaded>},
    {"on_error", kForFiles | kForLoad | kForRows, OptionType::kText, "on-error ACTION",
     "fail, or quarantine bad rows in TABLE_quarantine (default: those that break its contract)",
     StoreOnError, "fail quarantine"},
    {"max_bad_rows", kForLoad, OptionType::kText, "max-bad-rows PERCENT",
     "The share that an overwrite may quarantine (default 10%), or an upsert (50%)",
     StoreMaxBadRows},
    {"types", kForFiles | kForLoad, OptionType::kList, "type NAME=TYPE",
     "A column's type, as in zip=string or 'price=decimal(9,2)'", Into<&Options::types>},
    {"folder_columns", kForFiles | kForLoad, OptionType::kOff, "no-folder-columns",
     "Take no columns from folders such as day=2026-03-04", Into<&Options::folder_columns>},
    {"source_column", kForFiles | kForLoad, OptionType::kText, "source-column NAME",
     "Put the name of each row's file in this column", Into<&Options::source_column>},

    {"partition_by", kForLoad | kForStream, OptionType::kText, "partition-by FIELDS",
     "As in 'day(ts), bucket(16, id)'", Into<&Options::partition_by>, "", "For a new table"},
    {"sort_by", kForLoad | kForStream, OptionType::kText, "sort-by FIELDS", "As in 'city, ts desc'",
     Into<&Options::sort_by>},
    {"format_version", kForLoad | kForStream, OptionType::kWhole, "format-version",
     "Iceberg's: 1, 2 (the default) or 3", Into<&Options::format_version>},
    {"set", kForLoad, OptionType::kPairs, "set", "A table property", Into<&Options::properties>},

    {"format", kForFiles | kForLoad, OptionType::kText, "format FORMAT",
     "csv, tsv, json, jsonl, parquet or orc", Into<&Options::format>,
     "csv tsv json jsonl parquet orc", "Where a file leaves doubt"},
    {"encoding", kForFiles | kForLoad | kForRows, OptionType::kText, "encoding NAME",
     "Such as windows-1252 or shift_jis (default: UTF-8, or as a byte-order mark says)",
     Into<&Options::encoding>},
    {"delimiter", kForFiles | kForLoad, OptionType::kText, "delimiter CHAR",
     "One character, tab, or none for a single column", Into<&Options::delimiter>},
    {"quote", kForFiles | kForLoad, OptionType::kText, "quote CHAR", "One character, or none",
     Into<&Options::quote>},
    {"backslash_escapes", kForFiles | kForLoad, OptionType::kOn, "backslash-escapes",
     "A quote within quotes is written \\\"", Into<&Options::backslash_escapes>},
    {"header", kForFiles | kForLoad, OptionType::kOnOrOff, "header",
     "The first line holds the columns' names", Into<&Options::header>},
    {"skip_lines", kForFiles | kForLoad, OptionType::kWhole, "skip-lines",
     "How many lines come before the header", Into<&Options::skip_lines>},
    {"keep_names", kForFiles | kForLoad, OptionType::kOn, "keep-names",
     "Do not turn the heading 'Order ID' into order_id", Into<&Options::keep_names>},
    {"decimal", kForFiles | kForLoad, OptionType::kText, "decimal MARK", ". or ,",
     Into<&Options::spelling, &Spelling::decimal_mark>, ". ,"},
    {"date_order", kForAll, OptionType::kText, "date-order ORDER", "dmy, mdy or ymd",
     Into<&Options::spelling, &Spelling::date_order>, "dmy mdy ymd"},
    {"nulls", kForFiles | kForLoad, OptionType::kList, "null TEXT",
     "Text that stands for null, in place of the usual",
     Into<&Options::spelling, &Spelling::nulls>},
    {"timezone", kForAll, OptionType::kText, "timezone ZONE",
     "Of times that name none, in a column with a zone (default UTC)",
     Into<&Options::spelling, &Spelling::zone>},
};

// Nothing unless the part mentions a load option.
std::optional<std::string> JsonNameOf(const Json& part) {
  const std::string flag = Get<std::string>(part, "option").value_or("");
  const auto* option = std::ranges::find_if(kOptionTable, [&](const OptionSpec& each) {
    return flag == each.Flag() ||
           (each.type == OptionType::kOnOrOff && flag == fmt::format("no-{}", each.Flag()));
  });
  if (option == std::end(kOptionTable)) return std::nullopt;
  const Result<std::string> value = Get<std::string>(part, "value");
  if (option->IsBoolean()) return fmt::format("`{}: {}`", option->name, !flag.starts_with("no-"));
  if (!value) return fmt::format("`{}`", option->name);
  if (option->type == OptionType::kWhole) return fmt::format("`{}: {}`", option->name, *value);
  if (option->type == OptionType::kText)
    return fmt::format("`{}: {}`", option->name, Quoted(*value));
  return fmt::format("`{}: [{}]`", option->name, Quoted(*value));
}

std::string JoinWithJsonNames(const JsonArray& parts) {
  std::string text;
  for (const Json& part : parts)
    text += JsonNameOf(part).value_or(Get<std::string>(part, "text").value_or(""));
  return text;
}

}  // namespace

JsonObject OptionSpec::Schema() const {
  JsonObject schema{{"type", IsBoolean() ? "boolean" : "string"}, {"description", help}};
  if (type == OptionType::kOff) schema["description"] = fmt::format("If false: {}", help);
  const JsonObject text{{"type", "string"}};
  if (type == OptionType::kWhole) schema["type"] = "integer";
  if (type == OptionType::kNames || type == OptionType::kList) {
    schema["type"] = "array";
    schema["items"] = text;
  } else if (type == OptionType::kPairs) {
    schema["type"] = "object";
    schema["additionalProperties"] = text;
  }
  if (!choices.empty()) schema["enum"] = ToJsonArray(Split(choices, ' '));
  return schema;
}

std::span<const OptionSpec> AllOptions() { return kOptionTable; }

std::string WithJsonNames(const Error& error) {
  return JoinWithJsonNames(PartsOf(Compose("{}", error)));
}

void WordNoticesForJson(JsonObject& outcome) {
  const JsonArray* notices = outcome["notice_parts"].if_array();
  if (notices != nullptr) {
    outcome["notices"] = ToJsonArray(
        *notices, [](const Json& parts) { return JoinWithJsonNames(parts.as_array()); });
  }
  outcome.erase("notice_parts");
}

}  // namespace firn::formats
