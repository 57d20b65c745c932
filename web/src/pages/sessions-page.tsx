import { Cable } from "lucide-preact";

import { remove, serverPath } from "../api/client";
import type { Schemas } from "../api/types";
import { LIVE_MS, useApi } from "../api/use-api";
import { NONE, capitalized } from "../lib/format";
import { Action } from "../ui/dialog";
import { Loaded } from "../ui/feedback";
import { Empty, Page } from "../ui/layout";
import { List } from "../ui/list";
import { Time } from "../ui/text";

const End = ({ session }: { session: Schemas["SqlSession"] }) => (
  <Action
    label="End"
    look="subtle"
    title={`End session ${session.number} of ${session.user}?`}
    confirm="End"
    danger
    onSubmit={() =>
      remove(serverPath("/sessions/{id}", { id: String(session.number) })).then(() => ({
        text: `Ended session ${session.number}`,
      }))
    }
  >
    <p>What it has not committed is rolled back, and its temporary tables go.</p>
  </Action>
);

export function SessionsPage() {
  const list = useApi(serverPath("/sessions"), LIVE_MS);
  const empty = (
    <Empty icon={Cable} title="No sessions">
      PostgreSQL clients show here while they are connected, as do sessions of the SQL route.
    </Empty>
  );
  return (
    <Page title="Sessions" note="Who has an SQL session on this server">
      <div class="card">
        <Loaded from={list}>
          {({ sessions }) => (
            <List
              stacks
              rows={sessions}
              keyOf={(session) => String(session.number)}
              empty={empty}
              columns={[
                {
                  head: "User",
                  look: "wide",
                  cell: (session) => (
                    <>
                      <p class="strong">{session.user}</p>
                      <p class="muted small">
                        Session {session.number}, over {session.protocol} from {session.peer}
                      </p>
                    </>
                  ),
                },
                { head: "Bucket", cell: (session) => session.bucket },
                { head: "State", cell: (session) => capitalized(session.state) },
                { head: "Since", cell: (session) => <Time at={session.since} /> },
                {
                  head: "Transaction began",
                  cell: ({ transaction_since: at }) => (at == null ? NONE : <Time at={at} />),
                },
                { head: "Actions", look: "actions", cell: (session) => <End session={session} /> },
              ]}
            />
          )}
        </Loaded>
      </div>
    </Page>
  );
}
