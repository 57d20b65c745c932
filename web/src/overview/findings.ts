import type { Finding } from "../api/types";
import { capitalized } from "../lib/format";
import { own } from "../lib/names";

/** Each kind's heading, and the tab where it is looked into. */
const FINDINGS: Record<string, [string, string?]> = {
  compaction: ["Compaction is failing", "jobs"],
  maintenance: ["Maintenance is failing", "jobs"],
  backlog: ["Compaction is falling behind", "jobs"],
  index: ["The key index does not fit"],
  integrity: ["Files are damaged", "jobs"],
  unreadable: ["The table cannot be read"],
  quality: ["Quality checks fail", "quality"],
  stale: ["The data is stale", "quality"],
  webhook: ["The webhook is failing", "quality"],
  quarantine: ["Bad rows were set aside", "quality"],
  rejected_changes: ["Change events were rejected", "quality"],
  stream: ["A stream is failing"],
  paused: ["A rollback has paused a stream"],
  behind: ["The table is behind its source"],
  retained_log: ["The source keeps much log for a stream"],
  files: ["Files were set aside"],
  transaction: ["A transaction has been open for long"],
  review: ["New columns need a review", "access"],
  replication: ["Replication is failing"],
  over_partitioned: ["Too many partitions", "partitions"],
  tiny_commits: ["Commits are too small", "snapshots"],
  pinned_storage: ["An old tag or branch holds storage", "snapshots"],
  sort_order: ["A sort order would speed up reads", "partitions"],
};

export function headingOf({ kind }: Finding) {
  const [heading, tab] = own(FINDINGS, kind) ?? [capitalized(kind)];
  return { heading, tab };
}
