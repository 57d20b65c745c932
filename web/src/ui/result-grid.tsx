import { useState } from "preact/hooks";

import type { SqlResult } from "../api/sql";
import { isNumberType } from "../lib/csv";
import { Pager, pageOf } from "./list";

const MOST_ROWS = 100;
const MOST_CELLS = 5000;
const MOST_CHARACTERS = 2000;
const FITTING_CHARACTERS = 40;

function Cell({ text, isNumber }: { text: string | null; isNumber: boolean }) {
  if (text == null) return <td class={isNumber ? "null number" : "null"}>NULL</td>;
  const shown = text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
  const title = text.length > FITTING_CHARACTERS ? shown : undefined;
  return (
    <td class={isNumber ? "number" : undefined} title={title}>
      {shown}
    </td>
  );
}

export function ResultGrid({ result }: { result: SqlResult }) {
  const { columns, rows } = result;
  const [turned, setTurned] = useState({ result, page: 0 });
  const page = turned.result === result ? turned.page : 0;
  const size = Math.min(MOST_ROWS, Math.ceil(MOST_CELLS / columns.length));
  const numbers = columns.map((column) => isNumberType(column.type));
  if (columns[1]?.name === "explain_value")
    return <pre class="plan">{rows.map((row) => row[1]).join("\n")}</pre>;
  return (
    <>
      <div key={page} class="scroller grid" tabIndex={0} role="region" aria-label="Rows">
        <table>
          <thead>
            <tr>
              <td />
              {columns.map((column, i) => (
                <th key={i} scope="col" class={numbers[i] ? "number" : undefined}>
                  <div>{column.name}</div>
                  <div class="type">{column.type.toLowerCase()}</div>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {pageOf(rows, page, size).map((row, at) => (
              <tr key={at}>
                <th scope="row">{page * size + at + 1}</th>
                {row.map((text, i) => (
                  <Cell key={i} text={text} isNumber={numbers[i] ?? false} />
                ))}
              </tr>
            ))}
          </tbody>
        </table>
        {!rows.length && <p class="card-body muted">No rows.</p>}
      </div>
      <Pager
        page={page}
        size={size}
        total={rows.length}
        onPage={(next) => setTurned({ result, page: next })}
      />
    </>
  );
}
