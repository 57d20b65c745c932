import { bucketPath, send } from "./client";
import { errorOf } from "./error";
import type { Schemas } from "./types";

export type SqlColumn = Schemas["QueryColumn"];

/** As text, so that every value keeps its digits. */
export type Row = Extract<Schemas["QueryRow"], unknown[]>;

export interface SqlResult {
  columns: SqlColumn[];
  rows: Row[];
  /** False if there were more rows than were asked for. */
  isWhole: boolean;
  end?: Schemas["QueryLine"]["end"];
}

/** The result in pieces, as it arrives. Leaving the loop cancels the query. */
export async function* streamQuery(sql: string, signal: AbortSignal, mayWrite = false) {
  const options = { sql, format: "jsonl", text: true, read_only: !mayWrite };
  const response = await send("POST", bucketPath("/sql"), options, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let columns: SqlColumn[] = [];
  let rest = "";
  let end: SqlResult["end"];
  try {
    for (let piece; (piece = (await reader?.read())?.value) != null;) {
      const lines = (rest + piece).split("\n");
      rest = lines.pop() ?? "";
      const rows: Row[] = [];
      for (const text of lines) {
        const line = JSON.parse(text) as Schemas["QueryLine"];
        if (line.error) throw errorOf(500, text);
        if (line.columns) columns = line.columns;
        if (Array.isArray(line.row)) rows.push(line.row);
        end ??= line.end;
      }
      if (lines.length) yield { columns, rows, end };
    }
  } finally {
    reader?.cancel().catch(() => undefined);
  }
  if (!end) throw new Error("The answer was cut short.");
}

export async function runQuery(
  sql: string,
  mostRows: number,
  signal: AbortSignal,
  mayWrite = false,
) {
  const result: SqlResult = { columns: [], rows: [], isWhole: true };
  // Leaving early would roll back the statements before the query.
  const mustFinish = mayWrite && /;\s*\S/.test(sql);
  for await (const { columns, rows, end } of streamQuery(sql, signal, mayWrite)) {
    const room = mostRows - result.rows.length;
    result.columns = columns;
    result.rows = result.rows.concat(rows.slice(0, room));
    result.isWhole &&= rows.length <= room;
    result.end = end;
    if (!result.isWhole && !mustFinish) break;
  }
  return result;
}
