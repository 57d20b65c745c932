#include "pgstream/source_tables.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace firn::pgstream {
namespace {

constexpr int kFirstToPublishGenerated = 180'000;

// One statement, so that it sees one state of the catalog. It takes no lock on any table.
// $1 are the oids, $2 the publication, and $3 the kinds of generated column that the log has.
constexpr const char* kDescription = R"(
WITH RECURSIVE
tree(root, oid, ties) AS (
  SELECT oid, oid, '' FROM pg_class WHERE oid = ANY ($1::oid[])
  UNION ALL
  SELECT root, inhrelid, concat(ties, '.', h.xmin) FROM tree JOIN pg_inherits h ON inhparent = tree.oid
  JOIN pg_class c ON c.oid = inhrelid AND c.relispartition),
part AS MATERIALIZED (
  SELECT root, c.oid, c.relkind, c.relfilenode, c.relpersistence, c.relreplident, c.reltype,
    concat(ties, (SELECT '/' || indexrelid FROM pg_index WHERE indrelid = c.oid AND indisprimary
      AND c.relreplident = 'f')) AS ties,
    (SELECT array_agg(attname ORDER BY attname)
     FROM pg_index i JOIN pg_attribute ON attrelid = c.oid
       AND attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
     WHERE indrelid = c.oid AND indisvalid AND indimmediate AND c.relreplident <> 'n'
       AND CASE c.relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END) AS key
  FROM tree JOIN pg_class c USING (oid)),
step(start, oid, modifier, is_array) AS (
  SELECT DISTINCT atttypid, atttypid, -1, false FROM pg_attribute
  WHERE attrelid = ANY ($1::oid[]) AND attnum > 0
  UNION ALL
  SELECT start, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
    greatest(modifier, typtypmod), is_array OR typtype <> 'd'
  FROM step JOIN pg_type t USING (oid)
  WHERE typtype = 'd' OR (NOT is_array AND typoutput = 'array_out'::regproc AND typdelim = ',')),
base AS MATERIALIZED (
  SELECT DISTINCT ON (start) start, step.oid, modifier, is_array, typtype = 'e' AS is_enum,
    CASE typtype WHEN 'c' THEN (SELECT json_build_array(string_agg(attnum || ':' || atttypid, ','
      ORDER BY attnum)) FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)
    ELSE (SELECT json_agg(enumlabel ORDER BY e.oid) FROM pg_enum e WHERE enumtypid = step.oid)
    END AS labels
  FROM step JOIN pg_type t USING (oid) WHERE typtype <> 'd' ORDER BY start, is_array DESC)
SELECT json_build_object(
  'oid', c.oid::int8, 'schema', nspname, 'name', relname, 'partitioned', c.relkind = 'p',
  'owned', pg_has_role(relowner, 'USAGE'), 'secured', row_security_active(c.oid),
  'publication', (SELECT concat(r.oid, '.', p.xmin) FROM pg_publication p JOIN pg_publication_rel r
    ON prpubid = p.oid WHERE pubname = $2 AND prrelid = c.oid
    AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
    AND to_jsonb(r)->>'prqual' IS NULL AND to_jsonb(r)->>'prattrs' IS NULL),
  'unkeyed', (SELECT min(part.oid::regclass::text) FROM part WHERE root = c.oid
    AND (own.key IS NULL OR part.key IS DISTINCT FROM own.key)),
  'unlogged', (SELECT min(part.oid::regclass::text) FROM part WHERE root = c.oid
    AND (part.relpersistence <> 'p' OR part.relkind = 'f')),
  'generated', (SELECT min(attname) FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped
    AND attgenerated <> '' AND strpos($3, attgenerated::text) = 0 AND (attname = ANY (own.key)
      OR attgenerated = 'v' AND EXISTS (SELECT FROM part WHERE root = c.oid AND relreplident = 'f'))),
  'dropped', (SELECT json_agg(attnum) FROM pg_attribute WHERE attrelid = c.oid AND attisdropped),
  'computed', (SELECT json_agg(attname ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid
    AND NOT attisdropped AND attgenerated <> '' AND strpos($3, attgenerated::text) = 0),
  'filled', (SELECT json_agg(DISTINCT attname) FROM part JOIN pg_attribute ON attrelid = part.oid
    WHERE root = c.oid AND atthasmissing),
  'leaves', (SELECT json_agg(json_build_object(
      'oid', part.oid::int8, 'name', part.oid::regclass::text, 'file', part.relfilenode::int8,
      'ties', ties, 'born', part.relfilenode = part.oid AND EXISTS (SELECT FROM pg_attribute a, pg_type t WHERE attrelid = part.oid
        AND t.oid = part.reltype AND attinhcount > 0 AND a.xmin = t.xmin AND a.cmin = t.cmin))
    ORDER BY part.oid) FROM part WHERE root = c.oid AND part.relkind = 'r'),
  'columns', (SELECT json_agg(json_build_object(
      'number', attnum, 'name', attname, 'type', atttypid::int8, 'modifier', atttypmod,
      'key', attname = ANY (own.key), 'version', a.xmin::text, 'base', base.oid::int8,
      'base_modifier', greatest(atttypmod, modifier), 'array', is_array, 'enum', is_enum,
      'labels', labels,
      'readable', has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT'))
    ORDER BY attnum) FROM pg_attribute a JOIN base ON start = atttypid
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
      AND (attgenerated = '' OR strpos($3, attgenerated::text) > 0)))
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
JOIN part own ON own.oid = c.oid AND own.root = c.oid WHERE NOT relispartition)";

Result<uint32_t> OidIn(const Json& json, std::string_view key) {
  return static_cast<uint32_t>(FIRN_TRY(Get<int64_t>(json, key)));
}

Result<SourceColumn> SourceColumnOf(const Json& json) {
  SourceColumn column{FIRN_TRY(Get<int32_t>(json, "number"))};
  column.name = FIRN_TRY(Get<std::string>(json, "name"));
  column.type = FIRN_TRY(OidIn(json, "type"));
  column.modifier = FIRN_TRY(Get<int32_t>(json, "modifier"));
  column.is_key = FIRN_TRY(GetOr(json, "key", false));
  column.version = FIRN_TRY(Get<std::string>(json, "version"));
  column.values.oid = FIRN_TRY(OidIn(json, "base"));
  column.values.modifier = FIRN_TRY(Get<int32_t>(json, "base_modifier"));
  column.values.is_array = FIRN_TRY(Get<bool>(json, "array"));
  column.values.is_enum = FIRN_TRY(Get<bool>(json, "enum"));
  column.values.labels = FIRN_TRY(GetOptionalList(json, "labels", As<std::string>));
  // It is null for a column that is dropped meanwhile.
  column.is_readable = FIRN_TRY(GetOr(json, "readable", true));
  return column;
}

Result<Leaf> LeafOf(const Json& json) {
  Leaf leaf{FIRN_TRY(OidIn(json, "oid"))};
  leaf.sql_name = FIRN_TRY(Get<std::string>(json, "name"));
  leaf.file = FIRN_TRY(OidIn(json, "file"));
  leaf.ties = FIRN_TRY(Get<std::string>(json, "ties"));
  leaf.is_born_partition = FIRN_TRY(Get<bool>(json, "born"));
  return leaf;
}

Message ProblemOf(const Json& json, const SourceTable& table) {
  const auto text = [&](std::string_view key) { return Get<std::string>(json, key).value_or(""); };
  const auto is = [&](std::string_view key) { return Get<bool>(json, key).value_or(false); };
  if (!text("unlogged").empty())
    return Compose(
        "{0} is unlogged or foreign, so the log lacks its changes; run ALTER TABLE {0} "
        "SET LOGGED",
        text("unlogged"));
  if (!text("unkeyed").empty())
    return Compose(
        "{} has no key that the log names rows by; give it a primary key that is not deferrable "
        "and REPLICA IDENTITY DEFAULT, or REPLICA IDENTITY USING INDEX",
        text("unkeyed"));
  if (!text("generated").empty())
    return Compose(
        "its replica identity has the generated column {}, which the log lacks; choose "
        "another identity",
        text("generated"));
  if (is("secured")) return "row security would hide some of its rows; give the role BYPASSRLS";
  if (!is("owned") && table.publication.empty())
    return "only its owner can publish it; make the role a member of the owner's, with GRANT";
  return {};
}

Result<SourceTable> SourceTableOf(const Json& json) {
  SourceTable table{FIRN_TRY(OidIn(json, "oid"))};
  table.schema = FIRN_TRY(Get<std::string>(json, "schema"));
  table.name = FIRN_TRY(Get<std::string>(json, "name"));
  table.columns = FIRN_TRY(GetOptionalList(json, "columns", SourceColumnOf));
  table.dropped = FIRN_TRY(GetOptionalList(json, "dropped", As<int32_t>));
  table.unlogged_columns = FIRN_TRY(GetOptionalList(json, "computed", As<std::string>));
  table.is_partitioned = FIRN_TRY(Get<bool>(json, "partitioned"));
  table.leaves = FIRN_TRY(GetOptionalList(json, "leaves", LeafOf));
  table.publication = FIRN_TRY(GetOr<std::string>(json, "publication", ""));
  table.problem = ProblemOf(json, table);
  const auto filled = FIRN_TRY(GetOptionalList(json, "filled", As<std::string>));
  for (SourceColumn& column : table.columns)
    column.fills_old_rows = std::ranges::contains(filled, column.name);
  return table;
}

}  // namespace

std::string SourceTable::SqlName() const {
  return Enclosed(schema, '"') + '.' + Enclosed(name, '"');
}

Result<std::vector<TableLabel>> ListSourceTables(Connection& source) {
  std::vector<TableLabel> tables;
  for (Connection::Row& row : FIRN_TRY(source.Query(
           "SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = "
           "relnamespace WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND NOT relispartition AND "
           "relpersistence <> 't' AND nspname <> 'information_schema' ORDER BY 2, 3")))
    tables.emplace_back(ParseInt(row[0]).value_or(0), std::move(row[1]), std::move(row[2]));
  return tables;
}

Result<SourceTables> DescribeSourceTables(Connection& source, std::span<const uint32_t> oids,
                                          const std::string& publication) {
  SourceTables tables;
  for (const Connection::Row& row : FIRN_TRY(
           source.Query(kDescription, {fmt::format("{{{}}}", fmt::join(oids, ",")), publication,
                                       source.version() >= kFirstToPublishGenerated ? "s" : ""}))) {
    SourceTable table = FIRN_TRY(ParseJson(row[0]).and_then(SourceTableOf));
    tables[table.oid] = std::move(table);
  }
  return tables;
}

}  // namespace firn::pgstream
