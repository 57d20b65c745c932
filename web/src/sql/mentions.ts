// Finds the tables that a query names, without parsing it.

import { RESERVED, sqlString, type TableName } from "../lib/names";

export interface Mention {
  /** The parts without their quotes, joined by dots, in lower case. */
  key: string;
  /** Where its AT clause is, or would go. */
  from: number;
  to: number;
}

const PART = String.raw`(?:"(?:[^"]|"")+"|[\p{L}_][\p{L}\p{N}_$]*)`;
const STRING = String.raw`'(?:[^']|'')*'`;
const COMMENT = String.raw`--.*|/\*[\s\S]*?\*/`;
const TOKEN = new RegExp(String.raw`${STRING}|${COMMENT}|(${PART}(?:\.${PART})+)|${PART}`, "gu");
const ALIAS = new RegExp(String.raw`^\s+(?:AS\s+)?(${PART})`, "iu");
const CLAUSE = new RegExp(String.raw`^\s+AT\s*\((?:${STRING}|\([^()]*\)|[^()'])*\)`, "i");

const unquoted = (part: string) =>
  part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part;

export const keyOf = (table: TableName) => [...table.namespace, table.name].join(".").toLowerCase();

export function mentionsIn(sql: string): Mention[] {
  return [...sql.matchAll(TOKEN)].flatMap(({ 1: name, index }) => {
    if (!name) return [];
    let from = index + name.length;
    // The clause goes after an alias.
    const alias = ALIAS.exec(sql.slice(from));
    if (alias?.[1] && !RESERVED.has(alias[1].toLowerCase())) from += alias[0].length;
    const key = (name.match(new RegExp(PART, "gu")) ?? []).map(unquoted).join(".").toLowerCase();
    return [{ key, from, to: from + (CLAUSE.exec(sql.slice(from))?.[0].length ?? 0) }];
  });
}

export const atVersion = (version: string) =>
  `AT (VERSION => ${/^-?\d+$/.test(version) ? version : sqlString(version)})`;

export const atTime = (time: string) => `AT (TIMESTAMP => ${sqlString(time)})`;

/** The query with this AT clause on each mention of the table; with none if it is empty. */
export const withClause = (sql: string, table: TableName, clause: string) =>
  mentionsIn(sql)
    .filter((mention) => mention.key === keyOf(table))
    .reduceRight(
      (text, { from, to }) => text.slice(0, from) + (clause && ` ${clause}`) + text.slice(to),
      sql,
    );
