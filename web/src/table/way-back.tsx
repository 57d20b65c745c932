// Expiry counts a snapshot's age from its commit, so the head of an idle table may go as soon as
// it stops being the head. A tag keeps it.

import { useState } from "preact/hooks";

import { post, tablePath } from "../api/client";
import { statusOf } from "../api/error";
import type { Id } from "../api/types";
import type { TableName } from "../lib/names";
import { Notice } from "../ui/feedback";
import { Tick } from "../ui/fields";

const KEPT_DAYS = 7;

/** Its tick is the form's `way_back`. */
export function WayBack({ change }: { change: string }) {
  const [isOn, setOn] = useState(true);
  return (
    <>
      <Tick name="way_back" checked={isOn} onChange={setOn}>
        First tag the present snapshot, and keep it for {KEPT_DAYS} days
      </Tick>
      <Notice tone="warn">
        {change}{" "}
        {isOn
          ? `For ${KEPT_DAYS} days, a rollback to the tag undoes this.`
          : "Without a tag there may be no way back: an old snapshot can expire within seconds."}
      </Notice>
    </>
  );
}

/** Tags `head`, if there is one, and then makes the change. The notices name the tag. */
export async function withWayBack<T>(
  table: TableName,
  head: Id | undefined,
  before: string,
  change: () => Promise<T>,
): Promise<{ outcome: T; notices: string[] }> {
  if (head === undefined) return { outcome: await change(), notices: [] };
  const time = new Date().toISOString().replaceAll(/[-:Z]/g, "").replaceAll(/[T.]/g, "-");
  const tag = { name: `before-${before}-${time}`, type: "tag" };
  const refs = tablePath(table, "/refs");
  await post(refs, { ...tag, at: String(head), keep_for: `${KEPT_DAYS}d` });
  try {
    const notices = [`The tag ${tag.name} keeps the former rows for ${KEPT_DAYS} days`];
    return { outcome: await change(), notices };
  } catch (thrown) {
    // Only a refusal proves that nothing has changed. A tag that stays expires by itself.
    const status = statusOf(thrown) ?? 0;
    if (status >= 400 && status < 500) await post(refs, { ...tag, drop: true }).catch(() => null);
    throw thrown;
  }
}
