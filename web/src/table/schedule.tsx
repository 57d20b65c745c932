import type { Status } from "../api/types";
import { kindLabel } from "../jobs/job";
import { capitalized } from "../lib/format";
import { List } from "../ui/list";
import { Badge, Prose, Time } from "../ui/text";

function Due({ chore }: { chore: Status["maintenance"][number] }) {
  if (!chore.enabled) return <Badge>Off</Badge>;
  if (!chore.due_at) return <span class="muted">Idle</span>;
  if (Date.parse(chore.due_at) <= Date.now()) return <Badge tone="info">Due</Badge>;
  return <Time at={chore.due_at} />;
}

export const Schedule = ({ status }: { status: Status }) => (
  <>
    <List
      rows={status.maintenance}
      columns={[
        { head: "Job", look: "tight strong", cell: (chore) => kindLabel(chore.kind) },
        { head: "Next", look: "tight", cell: (chore) => <Due chore={chore} /> },
        {
          head: "Why",
          look: "wide muted",
          cell: (chore) => <Prose text={capitalized(chore.reason)} />,
        },
      ]}
    />
    {status.skipped.length > 0 && (
      <div class="card-foot">
        <div class="small">
          <p class="strong">Compaction leaves out</p>
          {status.skipped.map((text) => (
            <p key={text} class="muted">
              {text}
            </p>
          ))}
        </div>
      </div>
    )}
  </>
);
