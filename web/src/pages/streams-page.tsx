import { Plus, Radio } from "lucide-preact";

import { bucketPath, post, remove, tablePath } from "../api/client";
import type { Stream } from "../api/types";
import { LIVE_MS, refresh, useApi } from "../api/use-api";
import { useMay, useViewer } from "../api/viewer";
import { withoutFlags } from "../lib/flags";
import { NONE, count, duration } from "../lib/format";
import { parseName, requireName } from "../lib/names";
import { Action } from "../ui/dialog";
import { Loaded, Problem } from "../ui/feedback";
import { Field, SelectField, splitList } from "../ui/fields";
import { Empty, Page } from "../ui/layout";
import { List } from "../ui/list";
import { SpelledLink, StateBadge } from "../ui/text";
import { useTask } from "../ui/use-task";

const AddStream = () => (
  <Action
    label="Add a stream"
    icon={Plus}
    look="primary"
    title="Stream a Kafka topic into a table"
    confirm="Add"
    onSubmit={async (values) => {
      await post(tablePath(requireName(values("table")), "/streams"), {
        name: values("name"),
        brokers: values("brokers"),
        topic: values("topic"),
        mode: values("mode"),
        key: values("key") ? splitList(values("key")) : undefined,
      });
      return { text: `Added the stream ${values("name")}` };
    }}
  >
    <Field label="Name" name="name" required />
    <Field
      label="Table"
      name="table"
      required
      placeholder="namespace.table"
      hint="It must exist."
    />
    <Field label="Brokers" name="brokers" required placeholder="host:9092" />
    <Field label="Topic" name="topic" required />
    <SelectField
      label="Records are"
      name="mode"
      options={[
        ["append", "Rows to add"],
        ["upsert", "Rows that replace those with the same key"],
        ["cdc", "Debezium's change events"],
      ]}
    />
    <Field label="Key columns" name="key" hint="For upserts and change events." />
    <p class="muted small">
      For SASL or TLS, use <code>firn stream add --config</code>.
    </p>
  </Action>
);

const Resume = ({ stream }: { stream: Stream }) => (
  <Action
    label="Resume"
    look="subtle"
    title={`Resume the stream ${stream.name}`}
    confirm="Resume"
    onSubmit={async (values) => {
      await post(bucketPath("/streams/{id}/resume", { id: stream.name }), {
        from: values("from") || undefined,
        skip: values("skip") || undefined,
      });
      return { text: `Resumed ${stream.name}` };
    }}
  >
    <p>
      {stream.paused_by_rollback
        ? "Unless you give another place, it reads the records that the rollback undid again."
        : `Unless you give another place, it goes on where ${stream.table} has got to.`}
    </p>
    <Field
      label="From"
      name="from"
      hint="latest, earliest, a time in UTC such as 2026-03-04 12:30:00, or an offset for each partition, as in 0:17,1:40."
    />
    <Field
      label="Skip"
      name="skip"
      hint="Leaves out the records between two such places, as in 2026-03-04 12:00:00..2026-03-04 12:30:00."
    />
  </Action>
);

function Controls({ stream, run }: { stream: Stream; run: (work: () => Promise<void>) => void }) {
  const params = { id: stream.name };
  const pause = () => post(bucketPath("/streams/{id}/pause", params)).then(refresh);
  const isPaused = stream.state === "paused";
  if (!useMay("admin", parseName(stream.table))) return null;
  return (
    <>
      {(isPaused || stream.state === "failing") && <Resume stream={stream} />}
      {!isPaused && (
        <button class="subtle" onClick={() => run(pause)}>
          Pause
        </button>
      )}
      <Action
        label="Remove"
        look="subtle"
        title={`Remove the stream ${stream.name}?`}
        confirm="Remove"
        danger
        onSubmit={() =>
          remove(bucketPath("/streams/{id}", params)).then(() => ({
            text: `Removed ${stream.name}`,
          }))
        }
      >
        <p>
          {stream.table} keeps its rows and gets no new ones. A stream that is added under the same
          name goes on where this one stops.
        </p>
      </Action>
    </>
  );
}

export function StreamsPage() {
  const list = useApi(bucketPath("/streams"), LIVE_MS);
  const task = useTask();
  const empty = (
    <Empty icon={Radio} title="No streams yet">
      A stream reads a Kafka topic into a table, and writes each record exactly once.
    </Empty>
  );
  return (
    <Page
      title="Streams"
      note="Kafka topics that flow into tables"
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
                {
                  head: "Stream",
                  look: "wide",
                  cell: (stream) => (
                    <>
                      <p class="strong">{stream.name}</p>
                      <p class="muted small">
                        {stream.topic} on {stream.brokers}
                      </p>
                      {stream.error && (
                        <p class="ink bad small">
                          {withoutFlags(stream.error_parts, "firn stream")}
                        </p>
                      )}
                      {stream.paused_by_rollback && (
                        <p class="ink warn small">A rollback of its table has paused it.</p>
                      )}
                    </>
                  ),
                },
                { head: "Table", look: "roomy", cell: (each) => <SpelledLink name={each.table} /> },
                { head: "State", cell: (stream) => <StateBadge state={stream.state} /> },
                {
                  head: "Lag",
                  look: "number",
                  cell: (stream) => (stream.lag == null ? NONE : count(stream.lag, "record")),
                },
                {
                  head: "Commits every",
                  look: "number minor",
                  cell: (stream) => duration(stream.commit_every_ms),
                },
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
    </Page>
  );
}
