// The views of pg_catalog and information_schema, with the columns that real clients ask for. Each
// can read `session`, whose one row has the caller's `bucket` and `who` it is.
#include "query/postgres_catalog.h"

namespace firn::query {
namespace {

constexpr SystemView kSystemViews[] = {
    {"pg_catalog.firn_schemas",
     "SELECT number::UINTEGER AS oid, name, comment FROM pg_catalog.firn_schema_rows"},
    {"pg_catalog.firn_types", "SELECT number::UINTEGER AS oid, * FROM pg_catalog.firn_type_rows"},
    // The first spelling is the shortest that finds it.
    {"pg_catalog.firn_relations", R"(SELECT number::UINTEGER AS oid, *,
        flatten([CASE WHEN is_visible THEN names END,
                 [s || '.' || n FOR s IN schemas[1:1]], [s || '.' || names[-1] FOR s IN schemas],
                 [schemas[-1] || '.' || n]]) AS spellings
      FROM (SELECT *, names[1] AS n FROM (SELECT *,
        [s FOR s IN [schema_name, '"' || replace(schema_name, '"', '""') || '"']
           IF regexp_full_match(s, '[a-z_][a-z0-9_$]*|".*"')] AS schemas,
        [s FOR s IN [name, '"' || replace(name, '"', '""') || '"']
           IF regexp_full_match(s, '[a-z_][a-z0-9_$]*|".*"')] AS names
        FROM pg_catalog.firn_relation_rows)))"},
    {"pg_catalog.firn_keys", R"(SELECT *, array_to_string(key_names, ', ') AS key_columns,
        format('CREATE UNIQUE INDEX {} ON {}.{} USING btree ({})', key_name, schema_name, table_name,
               key_columns) AS key_definition
      FROM (SELECT relid, key_oid, namespace, schema_name, table_name, key_name,
              list(position::SMALLINT ORDER BY key_position) AS positions,
              list(name ORDER BY key_position) AS key_names
            FROM pg_catalog.firn_columns WHERE key_position IS NOT NULL GROUP BY ALL))"},

    {"pg_catalog.pg_namespace", R"(SELECT oid, name AS nspname, 10::UINTEGER AS nspowner,
        NULL::VARCHAR[] AS nspacl FROM pg_catalog.firn_schemas)",
     2615},
    {"pg_catalog.pg_class", R"(SELECT number::UINTEGER AS oid, name AS relname,
        namespace::UINTEGER AS relnamespace, 0::UINTEGER AS reltype, 0::UINTEGER AS reloftype,
        10::UINTEGER AS relowner, CASE kind WHEN 'i' THEN 403 ELSE 0 END::UINTEGER AS relam,
        0::UINTEGER AS relfilenode, 0::UINTEGER AS reltablespace, 0 AS relpages, -1::REAL AS reltuples,
        0::UINTEGER AS reltoastrelid, kind = 'r' AS relhasindex, false AS relisshared,
        CASE schema_name WHEN 'pg_temp' THEN 't' ELSE 'p' END AS relpersistence, kind AS relkind,
        0::SMALLINT AS relchecks, false AS relhasrules, false AS relhastriggers,
        false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity,
        true AS relispopulated, 'd' AS relreplident, false AS relispartition,
        NULL::VARCHAR[] AS relacl, NULL::VARCHAR[] AS reloptions, NULL::VARCHAR AS relpartbound
      FROM (SELECT number, name, namespace, schema_name, kind FROM pg_catalog.firn_relation_rows
            UNION ALL
            SELECT key_oid, key_name, namespace, schema_name, 'i' FROM pg_catalog.firn_columns
            WHERE key_position = 1))",
     1259},
    {"pg_catalog.pg_attribute",
     R"(SELECT relid AS attrelid, name AS attname, type::UINTEGER AS atttypid,
        -1 AS attstattarget, -1::SMALLINT AS attlen, position::SMALLINT AS attnum, 0 AS attndims,
        modifier AS atttypmod, 'p' AS attstorage, '' AS attcompression, is_required AS attnotnull,
        definition IS NOT NULL AS atthasdef, '' AS attidentity, '' AS attgenerated,
        false AS attisdropped, true AS attislocal, 0 AS attinhcount, 0::UINTEGER AS attcollation,
        NULL::VARCHAR[] AS attacl, NULL::VARCHAR[] AS attoptions, NULL::VARCHAR[] AS attfdwoptions
      FROM (SELECT relid, name, type, position, modifier, is_required, definition
            FROM pg_catalog.firn_columns WHERE position > 0
            UNION ALL
            SELECT key_oid, name, type, key_position, modifier, false, NULL
            FROM pg_catalog.firn_columns WHERE key_position > 0))",
     1249},
    {"pg_catalog.pg_attrdef",
     R"(SELECT 0::UINTEGER AS oid, relid AS adrelid, position::SMALLINT AS adnum,
        definition AS adbin FROM pg_catalog.firn_columns WHERE position > 0 AND definition IS NOT NULL)"},
    {"pg_catalog.pg_type", R"(SELECT oid, name AS typname, 11::UINTEGER AS typnamespace,
        10::UINTEGER AS typowner, size::SMALLINT AS typlen, size BETWEEN 1 AND 8 AS typbyval,
        'b' AS typtype, category AS typcategory, true AS typisdefined, ',' AS typdelim,
        0::UINTEGER AS typrelid, item::UINTEGER AS typelem, of_arrays::UINTEGER AS typarray,
        prefix || 'in' AS typinput, prefix || 'out' AS typoutput, prefix || 'recv' AS typreceive,
        prefix || 'send' AS typsend, 'p' AS typstorage, false AS typnotnull,
        0::UINTEGER AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0::UINTEGER AS typcollation,
        NULL::VARCHAR AS typdefault, NULL::VARCHAR[] AS typacl
      FROM (SELECT *, CASE WHEN item > 0 THEN 'array_'
                           WHEN category IN ('D', 'T', 'U') AND name <> 'bytea' OR name = 'numeric'
                           THEN name || '_' ELSE name END AS prefix FROM pg_catalog.firn_types))",
     1247},
    {"pg_catalog.pg_description", R"(SELECT relid AS objoid, 1259::UINTEGER AS classoid,
        position AS objsubid, comment AS description FROM pg_catalog.firn_columns WHERE comment IS NOT NULL
      UNION ALL SELECT oid, 2615::UINTEGER, 0, comment FROM pg_catalog.firn_schemas WHERE comment IS NOT NULL)"},
    {"pg_catalog.pg_index", R"(SELECT key_oid AS indexrelid, relid AS indrelid,
        len(positions)::SMALLINT AS indnatts, len(positions)::SMALLINT AS indnkeyatts,
        true AS indisunique, false AS indnullsnotdistinct, true AS indisprimary,
        false AS indisexclusion, false AS indimmediate, false AS indisclustered, true AS indisvalid,
        true AS indisready, true AS indislive, false AS indisreplident, positions AS indkey,
        [0::UINTEGER FOR p IN positions] AS indcollation, [0::UINTEGER FOR p IN positions] AS indclass,
        [0::SMALLINT FOR p IN positions] AS indoption, NULL::VARCHAR AS indexprs, NULL::VARCHAR AS indpred
      FROM pg_catalog.firn_keys)"},
    {"pg_catalog.pg_constraint",
     R"(SELECT key_oid AS oid, key_name AS conname, namespace AS connamespace,
        'p' AS contype, true AS condeferrable, true AS condeferred, true AS convalidated,
        relid AS conrelid, 0::UINTEGER AS contypid, key_oid AS conindid, 0::UINTEGER AS conparentid,
        0::UINTEGER AS confrelid, ' ' AS confupdtype, ' ' AS confdeltype, ' ' AS confmatchtype,
        true AS conislocal, 0 AS coninhcount, true AS connoinherit, false AS conperiod,
        positions AS conkey, NULL::SMALLINT[] AS confkey,
        NULL::VARCHAR AS conbin
      FROM pg_catalog.firn_keys)",
     2606},
    {"pg_catalog.pg_am", "SELECT 403::UINTEGER AS oid, 'btree' AS amname, 'i' AS amtype"},
    {"pg_catalog.pg_database",
     R"(SELECT 5::UINTEGER AS oid, bucket AS datname, 10::UINTEGER AS datdba,
        6 AS encoding, 'c' AS datlocprovider, false AS datistemplate, true AS datallowconn,
        -1 AS datconnlimit, 0::UINTEGER AS dattablespace, 'C' AS datcollate, 'C' AS datctype,
        NULL::VARCHAR AS daticulocale, NULL::VARCHAR AS daticurules, NULL::VARCHAR[] AS datacl
      FROM session)",
     1262},
    {"pg_catalog.pg_roles", R"(SELECT 10::UINTEGER AS oid, who AS rolname, false AS rolsuper,
        true AS rolinherit, false AS rolcreaterole, false AS rolcreatedb, true AS rolcanlogin,
        false AS rolreplication, -1 AS rolconnlimit, NULL::TIMESTAMPTZ AS rolvaliduntil,
        false AS rolbypassrls FROM session)"},
    {"pg_catalog.pg_user", R"(SELECT who AS usename, 10::UINTEGER AS usesysid, false AS usecreatedb,
        false AS usesuper FROM session)"},
    {"pg_catalog.pg_tables",
     R"(SELECT schema_name AS schemaname, name AS tablename, who AS tableowner,
        NULL::VARCHAR AS tablespace, false AS hasindexes, false AS hasrules, false AS hastriggers,
        false AS rowsecurity FROM pg_catalog.firn_relation_rows, session WHERE kind = 'r')"},
    {"pg_catalog.pg_views",
     R"(SELECT r.schema_name AS schemaname, r.name AS viewname, who AS viewowner,
        (SELECT definition FROM pg_catalog.firn_columns WHERE relid = number AND position = 0) AS definition
      FROM pg_catalog.firn_relation_rows r, session WHERE kind = 'v')"},
    {"pg_catalog.pg_indexes", R"(SELECT schema_name AS schemaname, table_name AS tablename,
        key_name AS indexname, NULL::VARCHAR AS tablespace, key_definition AS indexdef
      FROM pg_catalog.firn_keys)"},
    {"pg_catalog.pg_timezone_names", "SELECT * FROM pg_timezone_names()"},

    {"pg_catalog.pg_collation", "oid UINTEGER, collname TEXT, collnamespace UINTEGER"},
    {"pg_catalog.pg_depend",
     "classid UINTEGER, objid UINTEGER, objsubid INT, refclassid UINTEGER, refobjid UINTEGER, "
     "refobjsubid INT, deptype TEXT"},
    {"pg_catalog.pg_enum", "oid UINTEGER, enumtypid UINTEGER, enumsortorder REAL, enumlabel TEXT"},
    {"pg_catalog.pg_extension",
     "oid UINTEGER, extname TEXT, extnamespace UINTEGER, extversion TEXT", 3079},
    {"pg_catalog.pg_foreign_table", "ftrelid UINTEGER, ftserver UINTEGER, ftoptions TEXT[]"},
    {"pg_catalog.pg_inherits",
     "inhrelid UINTEGER, inhparent UINTEGER, inhseqno INT, inhdetachpending BOOL"},
    {"pg_catalog.pg_matviews",
     "schemaname TEXT, matviewname TEXT, matviewowner TEXT, ispopulated BOOL, definition TEXT"},
    {"pg_catalog.pg_opclass", "oid UINTEGER, opcname TEXT, opcmethod UINTEGER, opcdefault BOOL"},
    {"pg_catalog.pg_partitioned_table", "partrelid UINTEGER, partstrat TEXT"},
    {"pg_catalog.pg_policy",
     "oid UINTEGER, polname TEXT, polrelid UINTEGER, polcmd TEXT, polpermissive BOOL, polroles "
     "UINTEGER[], polqual TEXT, polwithcheck TEXT"},
    {"pg_catalog.pg_proc",
     "oid UINTEGER, proname TEXT, pronamespace UINTEGER, proowner UINTEGER, prolang UINTEGER, "
     "prokind TEXT, proretset BOOL, provolatile TEXT, pronargs SMALLINT, prorettype UINTEGER, "
     "proargtypes UINTEGER[], proallargtypes UINTEGER[], proargmodes TEXT[], proargnames TEXT[], "
     "prosrc TEXT",
     1255},
    {"pg_catalog.pg_publication", "oid UINTEGER, pubname TEXT, puballtables BOOL"},
    {"pg_catalog.pg_publication_namespace", "oid UINTEGER, pnpubid UINTEGER, pnnspid UINTEGER"},
    {"pg_catalog.pg_publication_rel",
     "oid UINTEGER, prpubid UINTEGER, prrelid UINTEGER, prqual TEXT, prattrs SMALLINT[]"},
    {"pg_catalog.pg_range", "rngtypid UINTEGER, rngsubtype UINTEGER, rngmultitypid UINTEGER"},
    {"pg_catalog.pg_rewrite",
     "oid UINTEGER, rulename TEXT, ev_class UINTEGER, ev_type TEXT, ev_enabled TEXT", 2618},
    {"pg_catalog.pg_sequence",
     "seqrelid UINTEGER, seqtypid UINTEGER, seqstart BIGINT, seqincrement BIGINT, seqmax BIGINT, "
     "seqmin BIGINT, seqcache BIGINT, seqcycle BOOL"},
    {"pg_catalog.pg_shdescription", "objoid UINTEGER, classoid UINTEGER, description TEXT"},
    {"pg_catalog.pg_statistic_ext",
     "oid UINTEGER, stxrelid UINTEGER, stxname TEXT, stxnamespace UINTEGER, stxstattarget INT, "
     "stxkind TEXT[]"},
    {"pg_catalog.pg_tablespace", "oid UINTEGER, spcname TEXT, spcowner UINTEGER"},
    {"pg_catalog.pg_trigger",
     "oid UINTEGER, tgrelid UINTEGER, tgname TEXT, tgenabled TEXT, tgisinternal BOOL, tgconstraint "
     "UINTEGER"},

    {"information_schema.schemata",
     R"(SELECT bucket AS catalog_name, name AS schema_name, who AS schema_owner
      FROM pg_catalog.firn_schemas, session)"},
    {"information_schema.tables", R"(SELECT bucket AS table_catalog, schema_name AS table_schema,
        name AS table_name,
        CASE WHEN kind = 'v' THEN 'VIEW' WHEN schema_name = 'pg_temp' THEN 'LOCAL TEMPORARY'
             ELSE 'BASE TABLE' END AS table_type,
        CASE kind WHEN 'v' THEN 'NO' ELSE 'YES' END AS is_insertable_into, 'NO' AS is_typed
      FROM pg_catalog.firn_relation_rows, session)"},
    {"information_schema.views", R"(SELECT bucket AS table_catalog, schemaname AS table_schema,
        viewname AS table_name, definition AS view_definition, 'NO' AS is_updatable
      FROM pg_catalog.pg_views, session)"},
    {"information_schema.columns", R"(SELECT bucket AS table_catalog, schema_name AS table_schema,
        table_name, c.name AS column_name, position AS ordinal_position, definition AS column_default,
        CASE WHEN is_required THEN 'NO' ELSE 'YES' END AS is_nullable,
        CASE WHEN item > 0 THEN 'ARRAY' ELSE sql_name END AS data_type,
        NULL::INT AS character_maximum_length, NULL::INT AS character_octet_length,
        CASE t.name WHEN 'numeric' THEN (modifier - 4) >> 16 WHEN 'int4' THEN 32 WHEN 'int8' THEN 64
                    WHEN 'float4' THEN 24 WHEN 'float8' THEN 53 END AS numeric_precision,
        CASE WHEN t.name = 'numeric' THEN 10 WHEN category = 'N' THEN 2 END AS numeric_precision_radix,
        CASE WHEN t.name = 'numeric' THEN (modifier - 4) & 65535 WHEN t.name LIKE 'int_' THEN 0 END AS numeric_scale,
        CASE WHEN t.name = 'date' THEN 0 WHEN category = 'D' THEN 6 END AS datetime_precision,
        NULL::VARCHAR AS collation_name, NULL::VARCHAR AS domain_name, bucket AS udt_catalog,
        'pg_catalog' AS udt_schema, t.name AS udt_name, 'NO' AS is_identity, 'NEVER' AS is_generated,
        'YES' AS is_updatable
      FROM pg_catalog.firn_columns c JOIN pg_catalog.firn_type_rows t ON t.number = c.type, session)"},
    {"information_schema.table_constraints", R"(SELECT bucket AS constraint_catalog,
        schema_name AS constraint_schema, key_name AS constraint_name, bucket AS table_catalog,
        schema_name AS table_schema, table_name, 'PRIMARY KEY' AS constraint_type,
        'YES' AS is_deferrable, 'YES' AS initially_deferred FROM pg_catalog.firn_keys, session)"},
    {"information_schema.key_column_usage", R"(SELECT bucket AS constraint_catalog,
        schema_name AS constraint_schema, key_name AS constraint_name, bucket AS table_catalog,
        schema_name AS table_schema, table_name, name AS column_name, key_position AS ordinal_position,
        NULL::INT AS position_in_unique_constraint
      FROM pg_catalog.firn_columns, session WHERE key_position IS NOT NULL)"},
    {"information_schema.referential_constraints",
     "constraint_catalog TEXT, constraint_schema TEXT, constraint_name TEXT, "
     "unique_constraint_catalog TEXT, unique_constraint_schema TEXT, unique_constraint_name TEXT, "
     "update_rule TEXT, delete_rule TEXT"},
    {"information_schema.routines",
     "specific_name TEXT, routine_catalog TEXT, routine_schema TEXT, routine_name TEXT, "
     "routine_type TEXT, data_type TEXT"},
};

}  // namespace

std::span<const SystemView> SystemViews() { return kSystemViews; }

}  // namespace firn::query
