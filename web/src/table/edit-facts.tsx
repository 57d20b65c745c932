import { Pencil, Plus, X } from "lucide-preact";
import { useState } from "preact/hooks";

import { post, tablePath } from "../api/client";
import type { Properties } from "../api/types";
import { own } from "../lib/names";
import { FormDialog, Opener } from "../ui/dialog";
import { Notice } from "../ui/feedback";
import { Field } from "../ui/fields";
import type { TabProps } from "./tab";

interface Tag {
  id: number;
  key: string;
  value: string;
}

const spelled = ({ key, value }: Tag) => (value ? `${key}=${value}` : key);
const rowsOf = (tags: Properties) =>
  Object.entries(tags).map(([key, value], id) => ({ id, key, value }));

function TagRows({ rows, onChange }: { rows: Tag[]; onChange: (rows: Tag[]) => void }) {
  const input = (row: Tag, part: "key" | "value", label: string) => (
    <input
      aria-label={`Tag ${part}`}
      placeholder={label}
      spellcheck={false}
      autocapitalize="off"
      required={part === "key" && row.value !== ""}
      value={row[part]}
      onInput={({ currentTarget: { value } }) =>
        onChange(rows.map((each) => (each === row ? { ...row, [part]: value } : each)))
      }
    />
  );
  const add = () => onChange([...rows, { id: (rows.at(-1)?.id ?? 0) + 1, key: "", value: "" }]);
  return (
    <div class="field" role="group" aria-label="Tags">
      <span>Tags</span>
      {rows.map((row) => (
        <div key={row.id} class="tag-row">
          {input(row, "key", "Key")}
          {input(row, "value", "Value, if any")}
          <button
            type="button"
            class="icon"
            aria-label={`Remove the tag ${row.key}`}
            onClick={() => onChange(rows.filter((each) => each !== row))}
          >
            <X size={14} />
          </button>
        </div>
      ))}
      <p class="spread">
        <span class="muted small">Grants, masks and policies can go by them.</span>
        <button type="button" onClick={add}>
          <Plus size={15} /> Add a tag
        </button>
      </p>
    </div>
  );
}

function FactsDialog({ table, mayAdmin, onClose }: TabProps & { onClose: () => void }) {
  // Edits count from here, so that what others change meanwhile is not undone.
  const [opened] = useState(table);
  const [description, setDescription] = useState(opened.description ?? "");
  const [owner, setOwner] = useState(opened.owner ?? "");
  const [rows, setRows] = useState(() => rowsOf(opened.tags));

  const isOld = (tag: Tag) => own(opened.tags, tag.key) === tag.value;
  const wanted = rows
    .map((row) => (isOld(row) ? row : { ...row, key: row.key.trim(), value: row.value.trim() }))
    .filter((tag) => tag.key);
  const added = wanted.filter((tag) => !isOld(tag));
  const lost = rowsOf(opened.tags).filter(
    (old) => !wanted.some((tag) => tag.key === old.key && tag.value === old.value),
  );

  const save = async () => {
    const keys = wanted.map((tag) => tag.key);
    const twice = keys.find((key, i) => keys.indexOf(key) !== i);
    if (twice) throw new Error(`The tag ${twice} is there twice.`);
    if (added.some((tag) => tag.key.includes("=")))
      throw new Error("A tag's key cannot hold =. Put its value in the second field.");
    const untag = lost.map((tag) => tag.key).filter((key) => !keys.includes(key));
    const changes = {
      ...(description !== (opened.description ?? "") && { description: description.trim() }),
      ...(owner !== (opened.owner ?? "") && { owner: owner.trim() }),
      ...(added.length > 0 && { tags: added.map(spelled) }),
      ...(untag.length > 0 && { untag }),
    };
    if (!Object.keys(changes).length) return undefined;
    await post(tablePath(table, "/annotate"), changes);
    return { text: "Saved" };
  };

  return (
    <FormDialog
      title="About this table"
      confirm="Save"
      danger={lost.length > 0}
      onSubmit={save}
      onClose={onClose}
    >
      <label class="field">
        <span>Description</span>
        <textarea
          rows={4}
          value={description}
          onInput={(event) => setDescription(event.currentTarget.value)}
        />
      </label>
      <Field
        label="Owner"
        defaultValue={opened.owner ?? ""}
        onInput={(event) => setOwner(event.currentTarget.value)}
      />
      {mayAdmin && <TagRows rows={rows} onChange={setRows} />}
      {lost.length > 0 && (
        <Notice tone="warn">
          This removes {lost.map(spelled).join("; ")}. Grants, masks and policies that go by a
          removed tag no longer hold for this table.
        </Notice>
      )}
    </FormDialog>
  );
}

export const EditFacts = (props: TabProps) => (
  <Opener label="Edit" icon={Pencil}>
    {(close) => <FactsDialog {...props} onClose={close} />}
  </Opener>
);
