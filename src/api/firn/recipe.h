#pragma once

#include "access/keyring.h"
#include "table/table_files.h"

namespace firn::api::own {

// What a client needs to know.
struct RecipeTarget {
  std::string url;
  std::string bucket;
  std::string region;
  std::string arn;
  const table::Warehouse& warehouse;
  access::KeyPair keys;
  access::KeyScope scope = access::KeyScope::kFull;
};

struct Recipe {
  std::string_view client;
  std::string_view label;
  JsonObject (*settings)(const RecipeTarget&);
  std::string (*text)(const Json& settings, const RecipeTarget&);
  // Such an engine never gets the user's own keys. ClickHouse, for one, may drop every table that
  // it sees when its session closes.
  bool is_reader = false;
};

// For the clients that speak to firn as to PostgreSQL.
std::span<const Recipe> PostgresRecipes();

}  // namespace firn::api::own
