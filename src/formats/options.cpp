#include "formats/options.h"

#include "base/text.h"
#include "formats/option_table.h"

namespace firn::formats {

Result<Options> ParseOptions(const Json& json) {
  Options options;
  for (const OptionSpec& option : AllOptions()) {
    if (option.store != nullptr && Find(json, option.name) != nullptr)
      FIRN_TRY(option.store(option, json, options));
  }

  if (Find(json, "max_bad_rows") == nullptr) {
    // An overwrite loses a row for each bad one. An upsert only leaves that row as it was.
    options.max_bad_percent = options.mode == Mode::kOverwrite ? 10 : 50;
  } else if (options.mode != Mode::kOverwrite && options.mode != Mode::kUpsert) {
    return Invalid("--max-bad-rows needs --mode=overwrite or upsert");
  }
  const bool has_where = Find(json, "where") != nullptr;
  if (has_where && options.mode != Mode::kOverwrite)
    return Invalid("--where says which rows to replace, so it needs --mode=overwrite");
  // An unset shell variable must not turn the rerun of one day into the loss of all days.
  if (has_where && Trim(options.where).empty())
    return Invalid("--where is empty; give a condition, or leave it out to replace all rows");
  if (options.only_partitions && (options.mode != Mode::kOverwrite || has_where))
    return Invalid("--only-partitions needs --mode=overwrite, and no --where");
  if (Trim(options.branch).empty())
    return Invalid("--branch is empty; give a name, or leave it out");
  if (options.branch != Options().branch && options.mode == Mode::kCdc)
    return Invalid("change events go to main; leave out --branch");
  if (!options.source_column.empty() &&
      (options.mode == Mode::kCdc || Find(json, "query") != nullptr))
    return Invalid(
        "--source-column is for the rows of files, and not for a query or change events");
  if (!options.key.empty() && !options.IsKeyed())
    return Invalid("--key needs --mode=upsert or cdc");
  if (options.missing && options.mode != Mode::kUpsert)
    return Invalid("--missing needs --mode=upsert");
  if (options.skip_loaded && options.force)
    return Invalid("give only one of --force and --skip-loaded");
  if (options.skip_loaded && (options.mode == Mode::kOverwrite || options.mode == Mode::kUpsert))
    return Invalid("an overwrite or upsert skips no file, so leave out --skip-loaded");
  if ((options.keeps_log || !options.order_by.empty()) && options.mode != Mode::kCdc)
    return Invalid("--keep-log and --order-by need --mode=cdc");
  if (options.run_id.size() > 200) return Invalid("a run's id may have 200 bytes");
  if (options.skip_lines.value_or(0) < 0) return Invalid("--skip-lines cannot be negative");
  if (options.delimiter != '\0' && options.delimiter == options.quote.value_or('"'))
    return Invalid("the delimiter cannot be the quote");
  if (options.properties.contains("format-version"))
    return Invalid("format-version is no property; use --format-version");
  return options;
}

Status ChooseKey(const iceberg::Schema& table, std::span<const std::string> of_contract,
                 Options& options) {
  if (!options.IsKeyed() || !options.key.empty()) return {};
  options.key.assign_range(of_contract);
  for (const int32_t id : table.identifier_field_ids) {
    if (of_contract.empty()) options.key.push_back(table.NameOf(id));
  }
  if (!options.key.empty()) return {};
  return Invalid("--mode={} needs --key, as in --key=id",
                 kModes[static_cast<size_t>(options.mode)]);
}

}  // namespace firn::formats
