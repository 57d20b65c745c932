import { post, tablePath } from "../api/client";
import type { Description, History, Ref, Snapshot } from "../api/types";
import { useApi } from "../api/use-api";
import { NONE, utc, whole } from "../lib/format";
import { spell } from "../lib/names";
import { Action } from "../ui/dialog";
import { Notice } from "../ui/feedback";
import { Field, SelectField } from "../ui/fields";
import { Details } from "../ui/layout";
import type { Values } from "../ui/use-task";

interface Props {
  table: Description;
  snapshot: Snapshot;
}

/** Unknown where equality deletes may match any number of rows. */
function rowsOf(snapshot: Snapshot | undefined): string | undefined {
  const total = (name: string) => Number(snapshot?.summary[`total-${name}`]);
  const rows = total("records") - (total("position-deletes") || 0);
  return Number.isNaN(rows) || total("equality-deletes") > 0 ? undefined : whole(rows);
}

export function AddRef({ table, snapshot }: Props) {
  const add = async (values: Values) => {
    const [name, type] = [values("name"), values("type")];
    const keep_for = values("keep_for") || undefined;
    await post(tablePath(table, "/refs"), { name, type, keep_for, at: String(snapshot.id) });
    return { text: `Made the ${type} ${name}` };
  };
  return (
    <Action label="Tag" look="subtle" title="Name this snapshot" confirm="Create" onSubmit={add}>
      <Field
        label="Name"
        name="name"
        required
        hint={`For the snapshot of ${utc(snapshot.committed_at)}, which then does not expire.`}
      />
      <SelectField
        label="Kind"
        name="type"
        options={[
          ["tag", "A tag, which stays here"],
          ["branch", "A branch, which can be written to"],
        ]}
      />
      <Field
        label="Keep for"
        name="keep_for"
        hint="As in 90d. Empty keeps it until it is dropped."
      />
    </Action>
  );
}

/** It asks again, since writers may have committed after the graph was drawn. */
function RowsNow({ table }: Pick<Props, "table">) {
  const { data } = useApi<History>(tablePath(table, "/history"));
  return (
    <>{rowsOf(data?.snapshots.find((each) => each.id === data.current_snapshot_id)) ?? NONE}</>
  );
}

export function RollBack({ table, snapshot }: Props) {
  const rollBack = async () => {
    await post(tablePath(table, "/rollback"), { to: String(snapshot.id) });
    return { text: `Rolled ${spell(table)} back to ${utc(snapshot.committed_at)}` };
  };
  return (
    <Action
      label="Roll back"
      look="subtle"
      title={`Roll back ${spell(table)}?`}
      confirm="Roll back"
      danger
      onSubmit={rollBack}
    >
      <Details
        items={[
          ["To the snapshot", <code>{snapshot.id}</code>],
          ["Committed", utc(snapshot.committed_at)],
          ["Rows now", <RowsNow table={table} />],
          ["Rows afterwards", rowsOf(snapshot)],
        ]}
      />
      <Notice tone="warn">
        Every reader of main sees the table as it was then. The snapshots that you leave stay until
        they expire, so you can return to them.
      </Notice>
    </Action>
  );
}

export function DropRef({ table, named: { name, type } }: { table: Description; named: Ref }) {
  const drop = async () => {
    await post(tablePath(table, "/refs"), { name, type, drop: true });
    return { text: `Dropped the ${type} ${name}` };
  };
  return (
    <Action
      label="Drop"
      look="subtle"
      title={`Drop the ${type} ${name}?`}
      confirm="Drop"
      danger
      onSubmit={drop}
    >
      <p>Snapshots that only this {type} keeps will expire, and their files will be removed.</p>
    </Action>
  );
}
