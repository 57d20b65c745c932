import { AddGrant, GrantList } from "../access/grants";
import { bucketPath } from "../api/client";
import type { Description, Grant } from "../api/types";
import { useApi } from "../api/use-api";
import { own, spell } from "../lib/names";
import { Loaded } from "../ui/feedback";
import { Card } from "../ui/layout";
import type { TabProps } from "./tab";

function covers({ scope, on }: Grant, table: Description): boolean {
  if (scope === "table") return on === spell(table);
  if (scope === "namespace") return spell(table).startsWith(`${on}.`);
  if (scope !== "tag") return scope !== "audit";
  const [key = "", ...value] = on.split("=");
  const has = own(table.tags, key);
  return value.length ? has === value.join("=") : has !== undefined;
}

export function AccessTab({ table, mayAdmin }: TabProps) {
  const list = useApi<{ grants: Grant[] }>(bucketPath("/grants"));
  return (
    <Card
      title="Grants"
      note={
        mayAdmin
          ? "On this table, and on what holds it. S3 Tables policies may allow or deny more."
          : "Yours. An admin of the table sees the others."
      }
      actions={mayAdmin && <AddGrant table={spell(table)} />}
    >
      <Loaded from={list}>
        {({ grants }) => (
          <GrantList
            grants={grants.filter((grant) => covers(grant, table))}
            mayRevoke={(grant) => mayAdmin && grant.scope === "table"}
          />
        )}
      </Loaded>
    </Card>
  );
}
