// The same rules as `firn sql --format csv`.

import type { Row, SqlColumn } from "../api/sql";

export const isNumberType = (type: string) =>
  /(INT|INTEGER)$|^DECIMAL.*\)$|^(DOUBLE|FLOAT)$/.test(type);

/** Whether a spreadsheet would run it. A bare number or sign is only shown. */
const isFormula = (text: string) => /^[=+\-@\t\r]/.test(text) && !/^[+-][\d.,]*$/.test(text);

function cell(text: string, isNumber: boolean): string {
  const guarded = !isNumber && isFormula(text) ? `'${text}` : text;
  return text === "" || /[,"\r\n]/.test(text) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

export const csvHeader = (columns: SqlColumn[]) =>
  columns.map((column) => cell(column.name, false)).join(",") + "\n";

export function csvRows(columns: SqlColumn[], rows: Row[]): string {
  const numbers = columns.map((column) => isNumberType(column.type));
  const line = (row: Row) =>
    row.map((text, i) => (text == null ? "" : cell(text, numbers[i] ?? false))).join(",");
  // A blank line would be no row to most readers.
  return rows.map((row) => `${line(row) || '""'}\n`).join("");
}

export function saveCsv(name: string, parts: BlobPart[]) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: "text/csv;charset=utf-8" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
