#include "sql/settings.h"

#include <chrono>

#include "base/text.h"
#include "base/units.h"

namespace firn::sql {
namespace {

constexpr size_t kMaxSettings = 1000;
constexpr size_t kMaxSettingBytes = 4096;

enum class Takes {
  kNothing,   // It only tells.
  kItsOwn,    // firn has just one way, which a client may ask for.
  kAnything,  // It has no effect here.
  kSwitch,
  kDuration,
  kIsolation,
  kZone,
};

struct KnownSetting {
  std::string_view name;
  std::string_view usual;
  Takes takes;
};

constexpr KnownSetting kKnownSettings[] = {
    {"application_name", "", Takes::kAnything},
    {"bytea_output", "hex", Takes::kItsOwn},
    {"client_encoding", "UTF8", Takes::kItsOwn},
    {"client_min_messages", "notice", Takes::kAnything},
    {"datestyle", "ISO, MDY", Takes::kItsOwn},
    {"default_table_access_method", "heap", Takes::kNothing},
    {"default_transaction_isolation", "read committed", Takes::kIsolation},
    {"default_transaction_read_only", "off", Takes::kSwitch},
    {"extra_float_digits", "1", Takes::kAnything},
    {"idle_in_transaction_session_timeout", "1h", Takes::kDuration},
    {"in_hot_standby", "off", Takes::kNothing},
    {"integer_datetimes", "on", Takes::kNothing},
    {"intervalstyle", "postgres", Takes::kItsOwn},
    {"is_superuser", "off", Takes::kNothing},
    {"jit", "off", Takes::kAnything},
    {"lc_collate", "C", Takes::kNothing},
    {"lc_ctype", "C", Takes::kNothing},
    {"lock_timeout", "0", Takes::kAnything},
    {"max_identifier_length", "255", Takes::kNothing},
    {"max_index_keys", "32", Takes::kNothing},
    {"search_path", "", Takes::kAnything},
    {"server_encoding", "UTF8", Takes::kNothing},
    {"server_version", kPostgresVersion, Takes::kNothing},
    {"server_version_num", "160004", Takes::kNothing},
    {"standard_conforming_strings", "on", Takes::kItsOwn},
    {"statement_timeout", "0", Takes::kDuration},
    {"synchronous_commit", "on", Takes::kAnything},
    {"timezone", "UTC", Takes::kZone},
    {"transaction_isolation", "", Takes::kIsolation},
    {"transaction_read_only", "", Takes::kSwitch},
    {"work_mem", "4MB", Takes::kAnything},
};

const Properties& UsualSettings() {
  static const Properties kUsual(
      std::from_range, std::views::transform(kKnownSettings, [](const KnownSetting& each) {
        return Properties::value_type(each.name, each.usual);
      }));
  return kUsual;
}

// A bare number counts milliseconds.
Result<int64_t> MillisecondsOf(std::string text) {
  std::erase(text, ' ');
  if (text.ends_with("min")) text.resize(text.size() - 2);
  const std::optional<int64_t> number = ParseInt(text);
  return number && *number >= 0 ? *number : ParseDuration(text);
}

// The name by which DuckDB knows it.
std::optional<std::string> ZoneNamed(std::string_view name) {
  if (std::ranges::contains(std::array{"utc", "gmt", "etc/utc", "0", "+00:00"}, Lower(name)))
    return "UTC";
  // Java sends a fixed offset in POSIX's way, which is also that of the zones under Etc.
  if (std::string_view hours = name;
      Consume(hours, "GMT") && hours.size() == 6 && hours.ends_with(":00"))
    return ZoneNamed(
        fmt::format("Etc/GMT{}{}", hours[0], ParseInt(hours.substr(1, 2)).value_or(99)));
  const std::chrono::tzdb& zones = std::chrono::get_tzdb();
  for (const std::chrono::time_zone& zone : zones.zones) {
    if (EqualsIgnoringCase(zone.name(), name)) return std::string(zone.name());
  }
  for (const std::chrono::time_zone_link& link : zones.links) {
    if (EqualsIgnoringCase(link.name(), name)) return std::string(link.name());
  }
  return std::nullopt;
}

// The value as it is to be kept, if the setting takes it.
std::optional<std::string> Accepted(const KnownSetting& setting, const std::string& value) {
  constexpr std::string_view kSameWays[] = {"utf-8",     "'utf-8'", "unicode",
                                            "sql_ascii", "iso",     "true"};
  constexpr std::string_view kLevels[] = {"read uncommitted", "read committed", "repeatable read",
                                          "serializable"};
  const std::string word = Lower(Trim(Cut(value, ',').first));
  switch (setting.takes) {
    case Takes::kItsOwn:
      if (!std::ranges::contains(kSameWays, word) && word != Lower(setting.usual)) break;
      return std::string(setting.usual);
    case Takes::kSwitch:
      if (word == "on" || word == "true" || word == "1") return "on";
      if (word == "off" || word == "false" || word == "0") return "off";
      break;
    case Takes::kDuration:
      return MillisecondsOf(value) ? std::optional(value) : std::nullopt;
    case Takes::kIsolation:
      return std::ranges::contains(kLevels, word) ? std::optional(word) : std::nullopt;
    case Takes::kZone:
      return ZoneNamed(value);
    default:
      return value;
  }
  return std::nullopt;
}

Result<std::string> Checked(const std::string& name, const std::string& value) {
  if (value.size() + name.size() > kMaxSettingBytes)
    return TooLarge("a setting may have {} bytes", kMaxSettingBytes);
  const auto* known = std::ranges::find(kKnownSettings, name, &KnownSetting::name);
  if (known == std::end(kKnownSettings)) {
    if (name.contains('.') && !name.starts_with("firn.")) return value;  // A client's own.
    return Coded(
        "UndefinedObject",
        Invalid("unrecognized configuration parameter \"{}\"; firn has no such setting", name));
  }
  if (known->takes == Takes::kNothing)
    return Coded("FixedSetting", Invalid("parameter \"{}\" cannot be changed", name));
  if (std::optional<std::string> accepted = Accepted(*known, value)) return *std::move(accepted);
  return Coded("InvalidSetting",
               Invalid("parameter \"{}\" cannot be '{}' here; it takes a value such as '{}'", name,
                       value, known->takes == Takes::kZone ? "Europe/Paris" : known->usual));
}

// Several are joined by commas. With `quotes`, each is written as a name.
Result<std::string> TakeValues(engine::SqlReader& reader, bool quotes) {
  std::string values;
  do {
    std::optional<std::string> value = reader.TakeString();
    if (!value) value = reader.TakeName();
    if (!value)
      value = reader.Take("-") ? "-" + std::string(reader.Next().text)
                               : std::string(reader.Next().text);
    const bool is_plain =
        value->find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
    values += (values.empty() ? "" : ", ") + (quotes && !is_plain ? Enclosed(*value, '"') : *value);
  } while (reader.Take(","));
  if (!reader.AtEnd()) return Unexpected(reader);
  return values;
}

}  // namespace

Failure Unexpected(const engine::SqlReader& reader) {
  return Coded("SyntaxError", Invalid("syntax error, or a form that is not supported, at \"{}\"",
                                      reader.AtEnd() ? "the end" : Utf8Prefix(reader.rest(), 40)));
}

Status Settings::SetInitial(std::string_view name, const std::string& value) {
  initial_[Lower(name)] = FIRN_TRY(Checked(Lower(name), value));
  return {};
}

Status Settings::Set(std::string_view name, std::optional<std::string> value, bool is_local) {
  const std::string key = Lower(name);
  Properties& level = is_local || key.starts_with("transaction_") ? local_ : own_;
  if (level.size() >= kMaxSettings && !level.contains(key))
    return TooLarge("a session may have {} settings", kMaxSettings);
  if (value) value = FIRN_TRY(Checked(key, *value));
  local_.erase(key);
  level.erase(key);
  if (value) level[key] = *std::move(value);
  return {};
}

const std::string* Settings::Find(const std::string& name) const {
  if (name.starts_with("transaction_") && !local_.contains(name)) return Find("default_" + name);
  for (const Properties* level : {&local_, &own_, &initial_, &UsualSettings()}) {
    if (const auto found = level->find(name); found != level->end()) return &found->second;
  }
  return nullptr;
}

Properties Settings::All() const {
  Properties all;
  for (const Properties* level : {&local_, &own_, &initial_, &UsualSettings()}) {
    for (const std::string& name : std::views::keys(*level)) all.try_emplace(name, (*this)[name]);
  }
  return all;
}

std::vector<std::string> Settings::SearchPath() const {
  std::vector<std::string> names;
  for (engine::SqlReader reader((*this)["search_path"]); !reader.AtEnd(); reader.Next()) {
    const std::optional<std::string> name = reader.TakeName();
    if (name && !name->empty() && *name != "$user" && *name != "pg_catalog" && *name != "pg_temp")
      names.push_back(*name);
  }
  return names;
}

std::optional<int64_t> Settings::Milliseconds(const std::string& name) const {
  const int64_t ms = MillisecondsOf((*this)[name]).value_or(0);
  return ms == 0 ? std::nullopt : std::optional(ms);
}

std::string TakeSettingName(engine::SqlReader& reader) {
  if (reader.Take("time zone")) return "timezone";
  if (reader.Take("transaction isolation level")) return "transaction_isolation";
  std::string name = reader.TakeName().value_or("");
  while (reader.Take(".")) name += "." + reader.TakeName().value_or("");
  return Lower(name);
}

Status SetTransactionModes(engine::SqlReader& reader, Settings& settings, bool as_default) {
  const std::string prefix = as_default ? "default_transaction_" : "transaction_";
  while (!reader.AtEnd()) {
    if (reader.Take("isolation level")) {
      std::string level = reader.TakeName().value_or("");
      if (level != "serializable") level += " " + reader.TakeName().value_or("");
      FIRN_TRY(settings.Set(prefix + "isolation", level));
    } else if (const bool only_reads = reader.Take("read only");
               only_reads || reader.Take("read write")) {
      FIRN_TRY(settings.Set(prefix + "read_only", only_reads ? "on" : "off"));
    } else if (!reader.Take(",") && !reader.Take("deferrable") && !reader.Take("not deferrable")) {
      return Unexpected(reader);
    }
  }
  return {};
}

Status RunSet(engine::SqlReader& reader, Settings& settings) {
  if (reader.Take("session characteristics as transaction"))
    return SetTransactionModes(reader, settings, true);
  const bool is_local = !reader.Take("session") && reader.Take("local");
  if (reader.Take("transaction")) return SetTransactionModes(reader, settings, false);
  std::string name = TakeSettingName(reader);
  if (name == "role" || name == "authorization")
    return Unsupported("a session cannot change its user; connect as the other one");
  if (name == "schema") name = "search_path";
  if (name == "names") name = "client_encoding";
  std::ignore = reader.Take("to") || reader.Take("=");
  if (reader.Take("default") || reader.Take("local"))
    return settings.Set(name, std::nullopt, is_local);
  return settings.Set(name, FIRN_TRY(TakeValues(reader, name == "search_path")), is_local);
}

}  // namespace firn::sql
