// What the signed-in user may do. It only decides what to offer: the server checks each request.

import { createContext } from "preact";
import { useContext } from "preact/hooks";

import { spell, type TableName } from "../lib/names";
import { bucketPath, get, post, serverPath } from "./client";
import { isUnreachable } from "./error";
import { useLoad } from "./use-api";

export interface Viewer {
  name: string;
  buckets: string[];
  isAdmin: boolean;
  isBucketAdmin: boolean;
  readsAudit: boolean;
  writes: boolean;
}

const ROOT_USER = "root";

export const NOBODY: Viewer = {
  name: "",
  buckets: [],
  isAdmin: false,
  isBucketAdmin: false,
  readsAudit: false,
  writes: false,
};

export const ViewerContext = createContext(NOBODY);
export const useViewer = () => useContext(ViewerContext);

/** A refusal means that there is nothing to see. An outage does not. */
const orElse =
  <T>(nothing: T) =>
  (thrown: unknown) => {
    if (isUnreachable(thrown)) throw thrown;
    return nothing;
  };

/** From the user's own grants, since trying each door would fill the audit log with denials. */
export async function loadViewer(signal: AbortSignal): Promise<Viewer> {
  const [me, { buckets }] = await Promise.all([
    get(serverPath("/whoami"), signal),
    get(serverPath("/table-buckets"), signal).catch(orElse({ buckets: [] })),
  ]);
  const isRoot = me.name === ROOT_USER;
  const none = { grants: [] };
  const { grants } = isRoot ? none : await get(bucketPath("/grants"), signal).catch(orElse(none));
  const mine = grants.filter((each) => [me.name, ...me.groups].includes(each.principal));
  const isAdminOf = (scope: string) =>
    mine.some((each) => each.scope === scope && each.level === "admin");
  const isAdmin = isRoot || isAdminOf("all");
  return {
    name: me.name,
    buckets: buckets.map((bucket) => bucket.name),
    isAdmin,
    isBucketAdmin: isAdmin || isAdminOf("bucket"),
    readsAudit: isAdmin || mine.some((each) => each.scope === "audit"),
    writes: isRoot || mine.some((each) => ["write", "admin"].includes(each.level)),
  };
}

/** On a table, or on a namespace as it is written. */
export function useMay(action: "write" | "admin", on: TableName | string | undefined): boolean {
  const { name } = useViewer();
  const isRoot = name === ROOT_USER;
  const target = typeof on === "string" ? { namespace: on } : { table: on && spell(on) };
  const question = { principal: name, action, ...target };
  const { data } = useLoad(isRoot || !on ? null : JSON.stringify(question), (signal) =>
    post(bucketPath("/grants/explain"), question, signal),
  );
  return isRoot || data?.allowed === true;
}
