import { Pencil, Plus } from "lucide-preact";
import { useState } from "preact/hooks";

import { post, tablePath } from "../api/client";
import type { Description } from "../api/types";
import { NONE } from "../lib/format";
import { Action } from "../ui/dialog";
import { Field, splitList } from "../ui/fields";
import { Card, Details } from "../ui/layout";
import { List } from "../ui/list";
import { Tags } from "../ui/text";
import type { Values } from "../ui/use-task";
import { canDestroy } from "./settings";
import { RetentionWarning, SettingsForm } from "./settings-form";
import type { TabProps } from "./tab";

function EditFacts({ table, mayAdmin }: TabProps) {
  const spelled = Object.entries(table.tags)
    .map(([key, value]) => (value ? `${key}=${value}` : key))
    .join(", ");
  const save = async (values: Values) => {
    const tags = splitList(values("tags"));
    const keys = tags.map((tag) => tag.split("=")[0]);
    const untag = Object.keys(table.tags).filter((key) => !keys.includes(key));
    await post(tablePath(table, "/annotate"), {
      owner: values("owner"),
      description: values("description"),
      ...(mayAdmin && values("tags") !== spelled && { tags, untag }),
    });
    return { text: "Saved" };
  };
  return (
    <Action label="Edit" icon={Pencil} title="About this table" confirm="Save" onSubmit={save}>
      <Field label="Description" name="description" defaultValue={table.description ?? ""} />
      <Field label="Owner" name="owner" defaultValue={table.owner ?? ""} />
      {mayAdmin && (
        <Field
          label="Tags"
          name="tags"
          defaultValue={spelled}
          hint="As in tier=gold, pii. Grants and policies can go by them."
        />
      )}
    </Action>
  );
}

function SetProperty({ table }: { table: Description }) {
  const [key, setKey] = useState("");
  const set = async (values: Values) => {
    await post(tablePath(table, "/alter"), { set: { [values("key")]: values("value") } });
    return { text: `Set ${values("key")}` };
  };
  const destroys = canDestroy(key.trim());
  return (
    <Action
      label="Set"
      icon={Plus}
      title="Set a property"
      confirm="Set"
      danger={destroys}
      onSubmit={set}
    >
      <Field
        label="Key"
        name="key"
        required
        onInput={(event) => setKey(event.currentTarget.value)}
      />
      <Field label="Value" name="value" />
      {destroys && <RetentionWarning />}
    </Action>
  );
}

function UnsetProperty({ table, name }: { table: Description; name: string }) {
  const unset = async () => {
    await post(tablePath(table, "/alter"), { unset: [name] });
    return { text: `Removed ${name}` };
  };
  return (
    <Action
      label="Remove"
      look="subtle"
      title={`Remove ${name}?`}
      confirm="Remove"
      danger
      onSubmit={unset}
    >
      {canDestroy(name) ? <RetentionWarning /> : <p>Its default holds again, if it has one.</p>}
    </Action>
  );
}

export function SettingsTab(props: TabProps) {
  const { table, mayWrite } = props;
  return (
    <div class="columns top">
      <SettingsForm {...props} />
      <div class="stack">
        <Card title="About" actions={mayWrite && <EditFacts {...props} />}>
          <Details
            items={[
              ["Description", table.description ?? NONE],
              ["Owner", table.owner ?? NONE],
              [
                "Tags",
                <span class="row">
                  {Object.keys(table.tags).length ? <Tags tags={table.tags} /> : NONE}
                </span>,
              ],
              ["Iceberg format", table.format_version],
              ["Location", <span class="mono">{table.location}</span>],
            ]}
          />
        </Card>
        <Card title="Properties" actions={mayWrite && <SetProperty table={table} />}>
          <List
            rows={Object.entries(table.properties ?? {})}
            keyOf={([key]) => key}
            empty={<p class="card-body muted">None are set.</p>}
            columns={[
              { head: "Key", look: "roomy mono", cell: ([key]) => key },
              {
                head: "Value",
                look: "wide",
                cell: ([, value]) => (
                  <p class="clamp" title={value}>
                    {value}
                  </p>
                ),
              },
              {
                head: "Actions",
                look: "actions",
                cell: ([key]) => mayWrite && <UnsetProperty table={table} name={key} />,
              },
            ]}
          />
        </Card>
      </div>
    </div>
  );
}
