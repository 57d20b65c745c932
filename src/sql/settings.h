#pragma once

#include "base/json.h"
#include "engine/tokens.h"

namespace firn::sql {

// The PostgreSQL version whose catalog and protocol clients are to expect.
inline constexpr std::string_view kPostgresVersion = "16.4";

// A session's settings, under PostgreSQL's names in lower case.
class Settings {
 public:
  // As a connection's start gives one. RESET goes back to it.
  Status SetInitial(std::string_view name, const std::string& value);
  // With `is_local`, until the transaction ends. Without a value, it is reset.
  Status Set(std::string_view name, std::optional<std::string> value, bool is_local = false);
  void ResetAll() { own_.clear(); }
  void EndTransaction() { local_.clear(); }

  // Null if there is no such setting.
  const std::string* Find(const std::string& name) const;
  const std::string& operator[](const std::string& name) const { return *Find(name); }
  Properties All() const;

  std::vector<std::string> SearchPath() const;
  // Nothing if there is no limit.
  std::optional<int64_t> Milliseconds(const std::string& name) const;

 private:
  Properties initial_;
  Properties own_;
  Properties local_;
};

// Reads what follows SET, RESET or SHOW as far as the setting's name.
std::string TakeSettingName(engine::SqlReader& reader);
// Carries out what follows SET.
Status RunSet(engine::SqlReader& reader, Settings& settings);
// Reads the likes of ISOLATION LEVEL SERIALIZABLE, READ ONLY: for this transaction, or for later
// ones.
Status SetTransactionModes(engine::SqlReader& reader, Settings& settings, bool as_default);

Failure Unexpected(const engine::SqlReader& reader);

}  // namespace firn::sql
