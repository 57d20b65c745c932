import { Lock, RefreshCw, ScrollText, SquareTerminal } from "lucide-preact";

import { runQuery } from "../api/sql";
import { refresh, useLoad } from "../api/use-api";
import { useViewer } from "../api/viewer";
import { NONE, capitalized } from "../lib/format";
import { sqlString } from "../lib/names";
import { sqlHref, useParam, withParams } from "../lib/router";
import { Dialog, Opener } from "../ui/dialog";
import { Loaded } from "../ui/feedback";
import { Filter } from "../ui/fields";
import { Choices, Details, Empty, Page } from "../ui/layout";
import { List, OlderLinks } from "../ui/list";
import { StateBadge } from "../ui/text";

type Entry = Record<string, string | null | undefined>;

const PAGE_SIZE = 50;
const OUTCOMES = ["", "done", "denied", "failed"];

function useAuditSql(): string {
  const has = (column: string, text: string) =>
    text.trim() && `contains(lower(${column}), lower(${sqlString(text.trim())}))`;
  const outcome = useParam("outcome");
  const before = useParam("before");
  const conditions = [
    has("principal", useParam("user")),
    has("action", useParam("action")),
    has("namespace || '.' || name", useParam("table")),
    outcome && `outcome = ${sqlString(outcome)}`,
    /^\d+$/.test(before) && `seq < ${before}`,
  ].filter(Boolean);
  const where = conditions.length ? `WHERE ${conditions.join("\n  AND ")}\n` : "";
  return `SELECT * FROM system.audit\n${where}ORDER BY seq DESC LIMIT ${PAGE_SIZE + 1}`;
}

async function readEntries(sql: string, signal: AbortSignal) {
  const { columns, rows, isWhole } = await runQuery(sql, PAGE_SIZE, signal);
  const entries = rows.map<Entry>((row) =>
    Object.fromEntries(columns.map((column, i) => [column.name, row[i]])),
  );
  return { entries, next: isWhole ? undefined : entries.at(-1)?.seq };
}

const EntryDetails = ({ entry }: { entry: Entry }) => (
  <Opener label="Details" look="subtle">
    {(close) => (
      <Dialog title={`Audit record ${entry.seq ?? ""}`} wide onClose={close}>
        <Details
          items={Object.entries(entry).map(([name, text]) => [name, text && <code>{text}</code>])}
        />
        <footer>
          <button onClick={close}>Close</button>
        </footer>
      </Dialog>
    )}
  </Opener>
);

const EntryList = ({ entries, stale }: { entries: Entry[]; stale: boolean }) => (
  <List
    stacks
    rows={entries}
    stale={stale}
    keyOf={(entry) => entry.seq ?? ""}
    empty={<Empty icon={ScrollText} title="No records match" />}
    columns={[
      {
        head: "Time (UTC)",
        look: "tight muted",
        cell: (entry) => entry.time?.slice(0, 19).replace("T", " "),
      },
      { head: "User", look: "roomy", cell: (entry) => entry.principal ?? "Not signed in" },
      {
        head: "Action",
        look: "tight",
        cell: (entry) => (
          <>
            <span class="strong">{entry.action}</span>
            {Number(entry.count) > 1 && <span class="muted"> × {entry.count}</span>}
          </>
        ),
      },
      {
        head: "On",
        look: "wide",
        cell: (entry) =>
          [entry.namespace, entry.name].filter(Boolean).join(".") || (entry.bucket ?? NONE),
      },
      { head: "Outcome", cell: (entry) => <StateBadge state={entry.outcome ?? ""} /> },
      { head: "Through", look: "tight muted minor", cell: (entry) => entry.door ?? NONE },
      { head: "Details", look: "actions", cell: (entry) => <EntryDetails entry={entry} /> },
    ]}
  />
);

function Log({ sql }: { sql: string }) {
  const outcome = useParam("outcome");
  const before = useParam("before");
  // Reading the log adds to it, so this view does not ask again by itself.
  const log = useLoad(sql, (signal) => readEntries(sql, signal));
  const choices = OUTCOMES.map((each) => ({
    label: capitalized(each || "all"),
    href: withParams({ outcome: each, before: "" }),
    isCurrent: each === outcome,
  }));
  return (
    <>
      <div class="toolbar">
        <Choices label="Outcome" look="segments" items={choices} />
        <Filter param="user" label="User" />
        <Filter param="action" label="Action" />
        <Filter param="table" label="Table" />
      </div>
      <Loaded from={log}>
        {({ entries, next }) => (
          <>
            <EntryList entries={entries} stale={log.stale} />
            <OlderLinks
              newest={before && withParams({ before: "" })}
              older={next ? withParams({ before: next }) : undefined}
            />
          </>
        )}
      </Loaded>
    </>
  );
}

export function AuditPage() {
  const { readsAudit } = useViewer();
  const sql = useAuditSql();
  const actions = (
    <>
      <button onClick={refresh}>
        <RefreshCw size={15} /> Refresh
      </button>
      <a class="button" href={sqlHref(sql)}>
        <SquareTerminal size={15} /> Open in SQL
      </a>
    </>
  );
  return (
    <Page title="Audit" note="Who did what, in every bucket" actions={readsAudit && actions}>
      <div class="card">
        {readsAudit ? (
          <Log sql={sql} />
        ) : (
          <Empty icon={Lock} title="You do not have access to the audit log">
            An admin can grant it with <code>firn grant USER read --audit</code>.
          </Empty>
        )}
      </div>
    </Page>
  );
}
