import { Plus } from "lucide-preact";
import { useState } from "preact/hooks";

import { namespacePath, post, tablePath } from "../api/client";
import { parseName, requireName } from "../lib/names";
import { Action } from "../ui/dialog";
import { Field, SelectField, splitList } from "../ui/fields";
import type { Values } from "../ui/use-task";

function followDatabase(values: Values) {
  const inside = parseName(`${values("namespace").trim()}.t`);
  if (!inside) throw new Error("Write the namespace as in shop, or shop.europe.");
  return post(namespacePath(inside, "/streams"), {
    name: values("name"),
    postgres: values("postgres"),
    settings: values("password") ? { password: values("password") } : undefined,
    tables: values("tables") || undefined,
  });
}

const feedTable = (values: Values) =>
  post(tablePath(requireName(values("table")), "/streams"), {
    name: values("name"),
    brokers: values("brokers") || undefined,
    topic: values("topic") || undefined,
    registry: values("registry") || undefined,
    files: values("files") || undefined,
    mode: values("mode"),
    key: values("key") ? splitList(values("key")) : undefined,
  });

const DatabaseFields = () => (
  <>
    <Field
      label="Database"
      name="postgres"
      required
      placeholder="postgresql://user@host/shop"
      hint="As the server reaches it."
    />
    <Field
      label="Password"
      name="password"
      secret
      hint="It is stored encrypted, and never shown."
    />
    <Field label="Namespace" name="namespace" required hint="The tables are made in it." />
    <Field
      label="Tables"
      name="tables"
      placeholder="orders, sales.*, customers(id, city)"
      hint="Leave it empty for every table that has a key."
    />
  </>
);

const TopicFields = () => (
  <>
    <Field
      label="Table"
      name="table"
      required
      placeholder="namespace.table"
      hint="Without a registry, it must exist."
    />
    <Field label="Brokers" name="brokers" required placeholder="host:9092" />
    <Field label="Topic" name="topic" required />
    <Field
      label="Schema registry"
      name="registry"
      placeholder="http://host:8081"
      hint="For Avro and Protobuf."
    />
  </>
);

const FileFields = () => (
  <>
    <Field
      label="Table"
      name="table"
      required
      placeholder="namespace.table"
      hint="If it is missing, it is made from the first file."
    />
    <Field
      label="Files"
      name="files"
      required
      placeholder="s3://bucket/logs/**/*.csv"
      hint="Within a location that the bucket allows."
    />
  </>
);

const RowFields = () => (
  <>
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
  </>
);

export function AddStream() {
  const [kind, setKind] = useState("postgres");
  return (
    <Action
      label="Add a stream"
      icon={Plus}
      look="primary"
      title="Add a stream"
      confirm="Add"
      command="firn stream add"
      onSubmit={async (values) => {
        const added = await (kind === "postgres" ? followDatabase(values) : feedTable(values));
        return { text: `Added the stream ${added.name}`, notices: added.notices };
      }}
    >
      <SelectField
        label="Follow"
        value={kind}
        onChange={setKind}
        options={[
          ["postgres", "A PostgreSQL database"],
          ["kafka", "A Kafka topic"],
          ["files", "Files in a folder or a bucket"],
        ]}
      />
      <Field label="Name" name="name" required />
      {kind === "postgres" && <DatabaseFields />}
      {kind === "kafka" && <TopicFields />}
      {kind === "files" && <FileFields />}
      {kind !== "postgres" && <RowFields />}
      <p class="muted small">
        For TLS, SASL and other settings, use <code>firn stream add</code>.
      </p>
    </Action>
  );
}
