// The values that pass between the server and a query's process, as JSON. Both ends are the same
// program, so a mismatch is a broken invariant, and throws.
#pragma once

#include <boost/describe/class.hpp>

#include "query/queries.h"

// NOLINTBEGIN(readability-identifier-naming): Boost looks for these names.
namespace firn::catalog {
BOOST_DESCRIBE_STRUCT(NamespaceName, (), (bucket, levels))
BOOST_DESCRIBE_STRUCT(TableName, (), (space, name))
BOOST_DESCRIBE_STRUCT(TableRecord, (), (id, name, kind, state, version, metadata_path, source))
}  // namespace firn::catalog

namespace firn::engine {
BOOST_DESCRIBE_STRUCT(Encoding, (),
                      (format, before_row, after_row, verbatim, binary, delimiter, quote, escape,
                       null_text))
BOOST_DESCRIBE_STRUCT(ResultColumn, (), (name, type, oid, modifier))
BOOST_DESCRIBE_STRUCT(Parameter, (), (name, value, oid))
BOOST_DESCRIBE_STRUCT(Query, (), (sql, encoding, parameters, settings, is_postgres, only_describes))
BOOST_DESCRIBE_STRUCT(Command, (),
                      (verb, object, name, is_conditional, is_column_conditional, replaces,
                       cascades, is_temporary, has_rows, column, text, assigned, required, key,
                       column_tags, partition_by, sort_by, set, unset))
BOOST_DESCRIBE_STRUCT(Outcome, (), (command, parameter_types))
}  // namespace firn::engine

namespace firn::query {
BOOST_DESCRIBE_STRUCT(SnapshotRead, (),
                      (table, snapshot_id, table_id, version, metadata_path, changed_branch))
BOOST_DESCRIBE_STRUCT(Ending, (), (outcome, addressed_files))

// Makes enumerations go as their numbers.
struct EnumsAsNumbers {};

template <class Enum>
  requires std::is_enum_v<Enum>
void tag_invoke(boost::json::value_from_tag, Json& json, Enum value, EnumsAsNumbers) {
  json = std::to_underlying(value);
}

template <class Enum>
  requires std::is_enum_v<Enum>
Enum tag_invoke(boost::json::value_to_tag<Enum>, const Json& json, EnumsAsNumbers) {
  return static_cast<Enum>(json.as_int64());
}
// NOLINTEND(readability-identifier-naming)

template <class T>
Json Pack(const T& value) {
  return boost::json::value_from(value, EnumsAsNumbers());
}

template <class T>
void Unpack(const Json& json, T& value) {
  value = boost::json::value_to<T>(json, EnumsAsNumbers());
}

}  // namespace firn::query
