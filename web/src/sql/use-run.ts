import { useEffect, useRef, useState } from "preact/hooks";

import { asError } from "../api/error";
import { runQuery, streamQuery, type SqlResult } from "../api/sql";
import { refresh } from "../api/use-api";
import { csvHeader, csvRows, saveCsv } from "../lib/csv";

const MOST_ROWS = 10_000;

export interface Answer {
  sql: string;
  result: SqlResult;
  tookMs: number;
}

interface State {
  doing?: "query" | "download";
  answer?: Answer;
  error?: Error;
}

/** The grid holds only the first rows of a long result, so that is asked for again. */
async function csvOf({ sql, result }: Answer, signal: AbortSignal): Promise<BlobPart[]> {
  if (result.isWhole) return [csvHeader(result.columns), csvRows(result.columns, result.rows)];
  const parts: BlobPart[] = [];
  for await (const { columns, rows } of streamQuery(sql, signal)) {
    if (!parts.length) parts.push(csvHeader(columns));
    parts.push(new Blob([csvRows(columns, rows)]));
  }
  return parts;
}

/** One query or download at a time. Starting another, or leaving the page, cancels it. */
export function useRun() {
  const [state, setState] = useState<State>({});
  const control = useRef<AbortController>(null);
  useEffect(() => () => control.current?.abort(), []);

  const start = (first: State, work: (signal: AbortSignal) => Promise<Answer>) => {
    control.current?.abort();
    const { signal } = (control.current = new AbortController());
    const end = (last: State) => {
      if (!signal.aborted) setState(last);
    };
    setState(first);
    work(signal).then(
      (answer) => end({ answer }),
      (thrown: unknown) => end({ answer: first.answer, error: asError(thrown) }),
    );
  };

  return {
    ...state,
    run: (sql: string, mayWrite: boolean) =>
      start({ doing: "query" }, async (signal) => {
        const began = performance.now();
        const result = await runQuery(sql, MOST_ROWS, signal, mayWrite);
        if (result.end?.command) refresh();
        return { sql, result, tookMs: performance.now() - began };
      }),
    download: (answer: Answer) =>
      start({ doing: "download", answer }, async (signal) => {
        saveCsv("result.csv", await csvOf(answer, signal));
        return answer;
      }),
    cancel: () => {
      control.current?.abort();
      setState({ answer: state.answer });
    },
  };
}
