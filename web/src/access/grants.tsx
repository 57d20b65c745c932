import { KeyRound, Plus } from "lucide-preact";
import { useState } from "preact/hooks";

import { bucketPath, post } from "../api/client";
import type { Grant } from "../api/types";
import { capitalized } from "../lib/format";
import { Action } from "../ui/dialog";
import { Field, SelectField, splitList } from "../ui/fields";
import { Empty } from "../ui/layout";
import { List } from "../ui/list";
import { Badge, SpelledLink, Time } from "../ui/text";
import type { Values } from "../ui/use-task";

const SCOPES: [string, string][] = [
  ["table", "A table"],
  ["namespace", "A namespace"],
  ["tag", "Tables with a tag"],
  ["bucket", "This bucket"],
  ["all", "Everything"],
  ["audit", "The audit log"],
];

const LEVELS: [string, string][] = [
  ["read", "Read"],
  ["write", "Write: also commit, maintain and change settings"],
  ["admin", "Admin: also drop, grant, tag and erase"],
];

const isNamed = (scope: string) => ["table", "namespace", "tag"].includes(scope);
const subjectOf = (scope: string, on: string) => (isNamed(scope) ? { [scope]: on } : { scope });

function coverOf({ scope, on }: Grant): string {
  if (scope === "all") return "everything";
  if (scope === "audit") return "the audit log";
  return scope === "tag" ? `tables tagged ${on}` : `the ${scope} ${on}`;
}

function GrantFields({ table }: { table?: string }) {
  const [level, setLevel] = useState("read");
  const [scope, setScope] = useState("table");
  return (
    <>
      <Field label="User or group" name="principal" required />
      <SelectField label="Level" name="level" options={LEVELS} value={level} onChange={setLevel} />
      {!table && (
        <SelectField label="On" name="scope" options={SCOPES} value={scope} onChange={setScope} />
      )}
      {!table && isNamed(scope) && <Field label={capitalized(scope)} name="on" required />}
      {level === "read" && scope !== "audit" && (
        <details>
          <summary>Limit rows and columns</summary>
          <div class="stack">
            <Field label="Only rows where" name="rows" placeholder="rep = current_user()" />
            <Field label="Only the columns" name="columns" placeholder="id, city" />
            <Field label="Masks" name="masks" placeholder="card=last4, tag:pii=hash" />
          </div>
        </details>
      )}
    </>
  );
}

export function AddGrant({ table }: { table?: string }) {
  const grant = async (values: Values) => {
    const made = await post<Grant & { notices: string[] }>(bucketPath("/grants"), {
      principal: values("principal"),
      level: values("level"),
      ...(table ? { table } : subjectOf(values("scope"), values("on"))),
      rows: values("rows") || undefined,
      columns: values("columns") ? splitList(values("columns")) : undefined,
      masks: splitList(values("masks")),
    });
    const text = `Granted ${made.principal} ${made.level} on ${coverOf(made)}`;
    return { text, notices: made.notices };
  };
  return (
    <Action label="Grant access" icon={Plus} title="Grant access" confirm="Grant" onSubmit={grant}>
      <GrantFields table={table} />
    </Action>
  );
}

function Revoke({ grant }: { grant: Grant }) {
  const { principal, level } = grant;
  const revoke = async () => {
    const options = { principal, level, ...subjectOf(grant.scope, grant.on) };
    const { notices } = await post<{ notices: string[] }>(bucketPath("/grants/revoke"), options);
    return { text: `Revoked ${level} from ${principal}`, notices };
  };
  return (
    <Action
      label="Revoke"
      look="subtle"
      title="Revoke this grant?"
      confirm="Revoke"
      danger
      onSubmit={revoke}
    >
      <p>
        <b>{principal}</b> loses {level} on {coverOf(grant)}.
        {grant.limited && " Its limits go too, so any other grant there then holds in full."}
      </p>
    </Action>
  );
}

function Limits({ grant }: { grant: Grant }) {
  const limits = [
    grant.rows && `rows: ${grant.rows}`,
    grant.columns.length && `columns: ${grant.columns.join(", ")}`,
    grant.masks.length && `masks: ${grant.masks.join(", ")}`,
  ].filter(Boolean);
  if (!grant.limited) return null;
  return <p class="muted small">{limits.join(" · ") || "Limited to some rows or columns"}</p>;
}

export function GrantList(props: { grants: Grant[]; mayRevoke: (grant: Grant) => boolean }) {
  return (
    <List
      stacks
      rows={props.grants}
      keyOf={({ principal, level, scope, on }) => JSON.stringify([principal, level, scope, on])}
      empty={
        <Empty icon={KeyRound} title="No grants">
          Root may do everything. Anyone else needs a grant or a policy.
        </Empty>
      }
      columns={[
        { head: "User or group", look: "roomy strong", cell: (grant) => grant.principal },
        {
          head: "Level",
          cell: ({ level }) => (
            <Badge tone={level === "read" ? "plain" : "info"}>{capitalized(level)}</Badge>
          ),
        },
        {
          head: "On",
          look: "wide",
          cell: (grant) => (
            <>
              {grant.scope === "table" ? (
                <SpelledLink name={grant.on} />
              ) : (
                capitalized(coverOf(grant))
              )}
              <Limits grant={grant} />
            </>
          ),
        },
        {
          head: "Granted",
          look: "tight muted minor",
          cell: (grant) => (
            <>
              <Time at={grant.granted_at} /> by {grant.granted_by}
            </>
          ),
        },
        {
          head: "Actions",
          look: "actions",
          cell: (grant) => props.mayRevoke(grant) && <Revoke grant={grant} />,
        },
      ]}
    />
  );
}
