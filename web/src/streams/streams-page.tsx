import { Radio } from "lucide-preact";

import { bucketPath } from "../api/client";
import type { Stream } from "../api/types";
import { LIVE_MS, useApi } from "../api/use-api";
import { useViewer } from "../api/viewer";
import { withoutFlags } from "../lib/flags";
import { NONE, count, duration, percent, size, whole } from "../lib/format";
import { Loaded, Problem } from "../ui/feedback";
import { Card, Empty, Page } from "../ui/layout";
import { List } from "../ui/list";
import { SpelledLink, StateBadge } from "../ui/text";
import { useTask } from "../ui/use-task";
import { AddStream } from "./add-stream";
import { Controls } from "./controls";

function lagOf(stream: Stream) {
  if (stream.lag_ms !== undefined)
    return stream.state === "running" ? duration(stream.lag_ms) : NONE;
  return stream.lag === null
    ? NONE
    : count(stream.lag, stream.kind === "files" ? "file" : "record");
}

const Summary = ({ stream }: { stream: Stream }) => (
  <>
    <p class="strong">{stream.name}</p>
    <p class="muted small">
      {stream.brokers ? `${stream.source} on ${stream.brokers}` : stream.source}
    </p>
    {stream.error && <p class="ink bad small">{withoutFlags(stream.error_parts, "firn stream")}</p>}
    {stream.waits_for && <p class="ink warn small">It waits for {stream.waits_for}.</p>}
    {stream.paused_by_rollback && (
      <p class="ink warn small">A rollback of its table has paused it.</p>
    )}
  </>
);

function FollowedTables({ stream }: { stream: Stream }) {
  const rows = [
    ...(stream.tables ?? []),
    ...(stream.left_out ?? []).map((each) => ({
      ...each,
      table: "",
      state: "left out",
      copied: null,
    })),
  ];
  if (!rows.length) return null;
  return (
    <Card
      title={`Tables of ${stream.name}`}
      note={`The source keeps ${size(stream.retained_bytes ?? 0)} of log for it`}
    >
      <List
        stacks
        rows={rows}
        keyOf={(each) => each.source + each.table}
        columns={[
          { head: "At the source", look: "roomy", cell: (each) => each.source },
          {
            head: "Table",
            look: "roomy",
            cell: (each) => (each.table ? <SpelledLink name={each.table} /> : NONE),
          },
          { head: "State", cell: (each) => <StateBadge state={each.state} /> },
          {
            head: "Detail",
            look: "wide",
            cell: ({ copied, reason }) =>
              copied?.parts
                ? `${percent(copied.parts_done / copied.parts)}, ${count(copied.rows, "row")}`
                : reason,
          },
        ]}
      />
    </Card>
  );
}

function SetAsideFiles({ stream }: { stream: Stream }) {
  if (!stream.set_aside?.length) return null;
  return (
    <Card title={`Set aside by ${stream.name}`} note={count(stream.set_aside_count ?? 0, "file")}>
      <List
        stacks
        rows={stream.set_aside}
        keyOf={(each) => each.file}
        columns={[
          { head: "File", look: "roomy", cell: (each) => each.file },
          { head: "Why", look: "wide", cell: (each) => each.reason },
        ]}
      />
    </Card>
  );
}

export function StreamsPage() {
  const list = useApi(bucketPath("/streams"), LIVE_MS);
  const task = useTask();
  const empty = (
    <Empty icon={Radio} title="No streams yet">
      A stream follows a PostgreSQL database, a Kafka topic or a folder, and writes each change
      exactly once.
    </Empty>
  );
  return (
    <Page
      title="Streams"
      note="Databases, topics and files that flow into tables"
      actions={useViewer().isAdmin && <AddStream />}
    >
      <Problem error={task.error} />
      <div class="card">
        <Loaded from={list}>
          {({ streams }) => (
            <List
              stacks
              rows={streams}
              keyOf={(stream) => stream.name}
              empty={empty}
              columns={[
                { head: "Stream", look: "wide", cell: (stream) => <Summary stream={stream} /> },
                {
                  head: "Into",
                  look: "roomy",
                  cell: (each) => (each.table ? <SpelledLink name={each.table} /> : each.namespace),
                },
                { head: "State", cell: (stream) => <StateBadge state={stream.state} /> },
                { head: "Lag", look: "number", cell: lagOf },
                { head: "Per second", look: "number minor", cell: (stream) => whole(stream.rate) },
                {
                  head: "Actions",
                  look: "actions",
                  cell: (stream) => <Controls stream={stream} run={task.run} />,
                },
              ]}
            />
          )}
        </Loaded>
      </div>
      {list.data?.streams.map((stream) =>
        stream.kind === "files" ? (
          <SetAsideFiles key={stream.name} stream={stream} />
        ) : (
          <FollowedTables key={stream.name} stream={stream} />
        ),
      )}
    </Page>
  );
}
