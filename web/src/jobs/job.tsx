// How a job reads, wherever it is shown.

import type { ComponentChildren } from "preact";

import type { Job } from "../api/types";
import { withoutFlags } from "../lib/flags";
import { NONE, capitalized, count, duration, size, withoutPaths } from "../lib/format";
import { List } from "../ui/list";
import { Prose, StateBadge, TableLink, Time } from "../ui/text";

const KINDS: Record<string, string | undefined> = {
  "expire-records": "Record expiry",
  compact: "Compaction",
  "merge-deletes": "Delete file merge",
  metadata: "Metadata upkeep",
  expire: "Snapshot expiry",
  tier: "Tiering",
  delete: "Row delete",
  erase: "Erasure",
  verify: "Verification",
};

export const kindLabel = (kind: string) => KINDS[kind] ?? capitalized(kind);

export const isActive = (job: Job) => job.state === "queued" || job.state === "running";

export function outcomeOf(job: Job): string {
  const summary = job.details.summary;
  if (job.waits_for) return `Waiting for ${job.waits_for}`;
  const error = withoutFlags(job.error_parts);
  if (error) return capitalized(summary ? `${summary}, but failed: ${error}` : error);
  return capitalized(summary ?? job.reason);
}

function savingOf(job: Job): string {
  if (job.kind === "compact" && job.files_in > job.files_out)
    return count(job.files_in - job.files_out, "file");
  return ["sweep", "purge"].includes(job.kind) && job.bytes_in ? size(job.bytes_in) : NONE;
}

export function Outcome({ job }: { job: Job }) {
  const hasReason =
    (job.waits_for ?? job.details.summary ?? job.error) && job.reason !== "requested";
  return (
    <>
      <p class={job.state === "skipped" ? "muted" : undefined} title={job.error ?? undefined}>
        <Prose text={withoutPaths(outcomeOf(job))} />
      </p>
      {job.state === "running" && job.bytes_planned > 0 && (
        <progress aria-label="Progress" value={job.bytes_done} max={job.bytes_planned} />
      )}
      {hasReason && job.reason && <p class="muted small">Why: {job.reason}</p>}
    </>
  );
}

export function JobList(props: { jobs: Job[]; empty: ComponentChildren; stale?: boolean }) {
  return (
    <List
      stacks
      rows={props.jobs}
      empty={props.empty}
      stale={props.stale}
      columns={[
        {
          head: "Job",
          look: "tight",
          cell: (job) => (
            <>
              <p class="strong">{kindLabel(job.kind)}</p>
              <p class="muted small">{capitalized(job.trigger)}</p>
            </>
          ),
        },
        props.jobs.some((job) => job.table) && {
          head: "Table",
          look: "roomy",
          cell: (job) => job.table && <TableLink table={job.table} tab="jobs" />,
        },
        { head: "State", cell: (job) => <StateBadge state={job.state} /> },
        { head: "What it did", look: "wide", cell: (job) => <Outcome job={job} /> },
        { head: "Saved", look: "number minor", cell: savingOf },
        {
          head: "Took",
          look: "number minor",
          cell: (job) => (job.duration_ms == null ? NONE : duration(job.duration_ms)),
        },
        { head: "Started", look: "number", cell: (job) => <Time at={job.started_at} /> },
      ]}
    />
  );
}
