import { Plus } from "lucide-preact";
import { useState } from "preact/hooks";

import { post, tablePath } from "../api/client";
import type { Description } from "../api/types";
import { NONE } from "../lib/format";
import { Action } from "../ui/dialog";
import { Field } from "../ui/fields";
import { Card, Details } from "../ui/layout";
import { List } from "../ui/list";
import { Tags } from "../ui/text";
import type { Values } from "../ui/use-task";
import { EditFacts } from "./edit-facts";
import { canDestroy } from "./settings";
import { RetentionWarning, SettingsForm } from "./settings-form";
import type { TabProps } from "./tab";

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
              ["Description", <span class="lines">{table.description ?? NONE}</span>],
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
              { head: "Key", look: "half mono", cell: ([key]) => key },
              {
                head: "Value",
                look: "half",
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
