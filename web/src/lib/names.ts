export interface TableName {
  namespace: string[];
  name: string;
}

export const LEVEL_SEPARATOR = "\x1f";

export const namespaceSegment = (table: TableName) =>
  encodeURIComponent(table.namespace.join(LEVEL_SEPARATOR));

const quoted = (text: string) => `"${text.replaceAll('"', '""')}"`;

/** One part of a name, as the commands and the API write it. */
export const spellPart = (part: string) => (/^[\w~-]+$/.test(part) ? part : quoted(part));

export const spell = (table: TableName) =>
  [...table.namespace, table.name].map(spellPart).join(".");

export function parseName(text: string): TableName | undefined {
  const part = /"(?:[^"]|"")+"|[^."]+/g;
  const parts = text.match(part) ?? [];
  if (parts.join(".") !== text) return undefined;
  const namespace = parts.map((each) =>
    each.startsWith('"') ? each.slice(1, -1).replaceAll('""', '"') : each,
  );
  const name = namespace.pop();
  return name && namespace.length ? { namespace, name } : undefined;
}

export function requireName(text: string): TableName {
  const table = parseName(text.trim());
  if (!table) throw new Error('Write the table as namespace.table, or as in sales."2024.q1".');
  return table;
}

/** What DuckDB does not take as a bare name. */
export const RESERVED = new Set(
  `all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case
  cast check collate collation column concurrently constraint create cross default deferrable desc
  describe distinct do else end except false fetch for foreign freeze from full glob group having
  ilike in initially inner intersect into is isnull join lambda lateral leading left like limit
  natural not notnull null offset on only or order outer overlaps pivot pivot_longer pivot_wider
  placing positional primary qualify references returning right select semi show similar some
  summarize symmetric table tablesample then to trailing true union unique unpack unpivot using
  variadic verbose when where window with`.split(/\s+/),
);

export const sqlIdentifier = (name: string) =>
  /^[a-z_][a-z0-9_]*$/.test(name) && !RESERVED.has(name) ? name : quoted(name);

export const sqlString = (text: string) => `'${text.replaceAll("'", "''")}'`;

/** A namespace's levels share one pair of quotes. */
export const sqlName = (table: TableName) =>
  `${sqlIdentifier(table.namespace.join("."))}.${sqlIdentifier(table.name)}`;

/** For records whose keys are users' names, such as "constructor". */
export const own = <T>(record: Record<string, T> | undefined, key: string) =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;
