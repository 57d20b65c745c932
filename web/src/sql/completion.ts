import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";

import { sqlIdentifier, sqlName, sqlString } from "../lib/names";
import type { Catalog } from "./catalog";

const NAME = /[\p{L}\p{N}_$."]*/u;
const WORD = /[\p{L}\p{N}_$"]*/u;
const MOST_TABLES = 200;

async function describedIn(context: CompletionContext, catalog: Catalog) {
  const tables = catalog.mentionedIn(context.state.doc.toString());
  const settled = await Promise.allSettled(tables.map((table) => catalog.describe(table)));
  return settled.flatMap((each) => (each.status === "fulfilled" ? [each.value] : []));
}

function tablesLike(typed: string, catalog: Catalog): Completion[] {
  const wanted = typed.replaceAll('"', "").toLowerCase();
  return catalog.tables
    .filter((table) => [...table.namespace, table.name].join(".").toLowerCase().includes(wanted))
    .slice(0, MOST_TABLES)
    .map((table) => ({ label: sqlName(table), detail: "table" }));
}

/** Tables after FROM and JOIN, refs in an AT clause, and else the named tables' columns. */
export async function complete(
  context: CompletionContext,
  catalog: Catalog,
): Promise<CompletionResult | null> {
  const version = context.matchBefore(/VERSION\s*=>\s*'?[^')]*/i);
  if (version) {
    const refs = (await describedIn(context, catalog)).flatMap((table) => table.refs ?? []);
    const start = /^VERSION\s*=>\s*/i.exec(version.text)?.[0].length ?? 0;
    const isClosed = context.state.sliceDoc(context.pos, context.pos + 1) === "'";
    const options = refs.map(({ name, type }) => ({
      label: isClosed ? sqlString(name).slice(0, -1) : sqlString(name),
      displayLabel: name,
      detail: type,
    }));
    return { from: version.from + start, options };
  }

  const name = context.matchBefore(NAME);
  const word = context.matchBefore(WORD);
  if (!name || !word || (!name.text && !context.explicit)) return null;
  const before = context.state.sliceDoc(Math.max(0, name.from - 100), name.from);
  if (/\b(from|join|describe|summarize)\s+$/i.test(before))
    return { from: name.from, options: tablesLike(name.text, catalog) };

  const columns = (await describedIn(context, catalog)).flatMap((table) => table.columns);
  const options = columns.map(({ name, type }) => ({
    label: sqlIdentifier(name),
    detail: type,
    boost: 1,
  }));
  return { from: word.from, options };
}
