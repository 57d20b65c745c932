import { bucketPath, post, remove } from "../api/client";
import type { Stream } from "../api/types";
import { refresh } from "../api/use-api";
import { useMay } from "../api/viewer";
import { count } from "../lib/format";
import { parseName } from "../lib/names";
import { Action } from "../ui/dialog";
import { Field, Tick } from "../ui/fields";

interface Props {
  stream: Stream;
}

const PlaceFields = ({ stream }: Props) => (
  <>
    <p>
      {stream.paused_by_rollback
        ? "Unless you give another place, it reads the records that the rollback undid again."
        : `Unless you give another place, it goes on where ${stream.table ?? ""} has got to.`}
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
  </>
);

const Resume = ({ stream }: Props) => (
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
    {stream.kind === "postgres" && (
      <p>
        {stream.state === "paused"
          ? "It goes on where it was."
          : "Tables that have stopped are copied again, with all that the source has now."}
      </p>
    )}
    {stream.kind === "files" && <p>Files that were set aside or rolled back are tried again.</p>}
    {stream.brokers !== undefined && <PlaceFields stream={stream} />}
  </Action>
);

const Verify = ({ stream }: Props) => (
  <Action
    label="Verify"
    look="subtle"
    title={`Verify the stream ${stream.name}`}
    confirm="Verify"
    onSubmit={async () => {
      const { agrees, tables } = await post(
        bucketPath("/streams/{id}/verify", { id: stream.name }),
      );
      if (agrees)
        return { text: `Compared ${count(tables.length, "table")}: all is as at the source` };
      const notices = tables
        .filter((each) => !each.agrees)
        .map((each) => `${each.table}: ${each.obstacle ?? "its rows differ"}`);
      return { text: "Not every table is as at the source", notices, hasFailed: true };
    }}
  >
    <p>This reads every row, here and at the source, and compares counts and checksums.</p>
  </Action>
);

const Remove = ({ stream }: Props) => (
  <Action
    label="Remove"
    look="subtle"
    title={`Remove the stream ${stream.name}?`}
    confirm="Remove"
    danger
    onSubmit={async (values) => {
      const force = values("force") ? "true" : undefined;
      const { notices } = await remove(bucketPath("/streams/{id}", { id: stream.name, force }));
      return { text: `Removed ${stream.name}`, notices };
    }}
  >
    {stream.table === null ? (
      <>
        <p>
          Its slot and publication are dropped. The tables keep their rows, and get no new ones.
        </p>
        <Tick name="force">Even if the database cannot be reached</Tick>
      </>
    ) : (
      <p>
        {stream.table} keeps its rows and gets no new ones. A stream that is added under the same
        name goes on where this one stops.
      </p>
    )}
  </Action>
);

export function Controls({ stream, run }: Props & { run: (work: () => Promise<void>) => void }) {
  const pause = () => post(bucketPath("/streams/{id}/pause", { id: stream.name })).then(refresh);
  const isPaused = stream.state === "paused";
  const hasFaults =
    Boolean(stream.set_aside_count) || stream.tables?.some((each) => each.state === "stopped");
  if (!useMay("admin", stream.table === null ? stream.namespace : parseName(stream.table)))
    return null;
  return (
    <>
      {(isPaused || stream.state === "failing" || hasFaults) && <Resume stream={stream} />}
      {stream.kind === "postgres" && !isPaused && <Verify stream={stream} />}
      {!isPaused && (
        <button class="subtle" onClick={() => run(pause)}>
          Pause
        </button>
      )}
      {!stream.parent && <Remove stream={stream} />}
    </>
  );
}
