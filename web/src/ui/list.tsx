import { ChevronLeft, ChevronRight } from "lucide-preact";
import type { ComponentChildren } from "preact";

import { percent, whole } from "../lib/format";

export interface ListColumn<T> {
  head: string;
  cell: (row: T) => ComponentChildren;
  /** Any of `number`, `wide`, `roomy`, `tight`, `actions`, and `minor` to hide it on a narrow screen. */
  look?: string;
}

interface ListProps<T> {
  rows: T[];
  columns: (ListColumn<T> | false)[];
  /** Needed where a row holds a dialog, which must stay with it as the list changes. */
  keyOf?: (row: T) => string;
  empty?: ComponentChildren;
  stale?: boolean;
  /** On a narrow screen each row becomes a block, for cells that need no heading. */
  stacks?: boolean;
}

export function List<T>({ rows, columns, keyOf, empty, stale, stacks }: ListProps<T>) {
  if (!rows.length && empty) return <>{empty}</>;
  const shown = columns.filter((column) => column !== false);
  return (
    <div class="scroller" aria-busy={stale}>
      <table class={stacks ? "list stacks" : "list"}>
        <thead>
          <tr>
            {shown.map(({ head, look }) => (
              <th key={head} scope="col" class={look}>
                <span class={look?.includes("actions") ? "unseen" : undefined}>{head}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, i) => (
            <tr key={keyOf?.(row) ?? i}>
              {shown.map(({ head, cell, look }) => (
                <td key={head} class={look}>
                  <div class="cell">{cell(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export const ShareBar = ({ share }: { share: number }) => (
  <span class="share-bar" role="img" aria-label={percent(share)}>
    <i style={{ width: `${100 * share}%` }} />
  </span>
);

interface PagerProps {
  page: number;
  size: number;
  total: number;
  onPage: (page: number) => void;
}

export function Pager({ page, size, total, onPage }: PagerProps) {
  if (page === 0 && total <= size) return null;
  const last = Math.max(0, Math.ceil(total / size) - 1);
  return (
    <footer class="card-foot">
      <span class="muted">
        {whole(Math.min(total, page * size + 1))}–{whole(Math.min(total, (page + 1) * size))} of{" "}
        {whole(total)}
      </span>
      <div class="row">
        <button disabled={page === 0} onClick={() => onPage(Math.min(last, page - 1))}>
          <ChevronLeft size={15} /> Previous
        </button>
        <button disabled={page >= last} onClick={() => onPage(page + 1)}>
          Next <ChevronRight size={15} />
        </button>
      </div>
    </footer>
  );
}

export const pageOf = <T,>(rows: T[], page: number, size: number) =>
  rows.slice(page * size, (page + 1) * size);

/** For lists that go by a cursor, newest first. */
export function OlderLinks({ newest, older }: { newest?: string; older?: string }) {
  if (!newest && !older) return null;
  return (
    <footer class="card-foot">
      <span>{newest && <a href={newest}>Back to the newest</a>}</span>
      {older && (
        <a class="button" href={older}>
          Older <ChevronRight size={15} />
        </a>
      )}
    </footer>
  );
}
