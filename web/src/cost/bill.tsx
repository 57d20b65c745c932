import type { Bill, Cost } from "../api/types";
import { count, dollars, percent, size, whole } from "../lib/format";
import { Card, Stat } from "../ui/layout";
import { List } from "../ui/list";

export const billedBytes = (cost: Cost) =>
  cost.live_bytes + cost.history_bytes + cost.noncurrent_bytes;

export function CostStats({ cost }: { cost: Cost }) {
  const less = cost.s3_tables.total - cost.own.total;
  return (
    <div class="stats">
      <Stat label="With firn" value={dollars(cost.own.total)}>
        A month, without the machine that runs it
      </Stat>
      <Stat label="On S3 Tables" value={dollars(cost.s3_tables.total)}>
        A month, for the same files and work
      </Stat>
      <Stat label="Difference" value={dollars(Math.abs(less))}>
        {less !== 0 && cost.s3_tables.total > 0
          ? `${percent(Math.abs(less) / cost.s3_tables.total)} ${less > 0 ? "less" : "more"} with firn`
          : "A month"}
      </Stat>
      <Stat label="Stored" value={size(billedBytes(cost))}>
        In {count(cost.objects, "object")}
      </Stat>
    </div>
  );
}

export function BillCard({ cost }: { cost: Cost }) {
  const lines: [keyof Bill, string, string][] = [
    [
      "storage",
      "Storage",
      `${size(cost.live_bytes)} live, ${size(cost.history_bytes)} history, ${size(cost.noncurrent_bytes)} to sweep`,
    ],
    ["requests", "Requests", `${whole(cost.put_requests)} PUT, ${whole(cost.get_requests)} GET`],
    ["monitoring", "Monitoring", count(cost.objects, "object")],
    [
      "compaction",
      "Compaction",
      `${count(cost.files_compacted, "file")}, ${size(cost.bytes_compacted)}`,
    ],
    ["total", "Total", ""],
  ];
  return (
    <Card title="What it is made of" note="Storage as it is now, and the work of the last 30 days">
      <List
        rows={lines}
        columns={[
          { head: "Item", look: "tight strong", cell: ([, label]) => label },
          { head: "Used", look: "wide muted minor", cell: ([, , used]) => used },
          { head: "With firn", look: "number", cell: ([key]) => dollars(cost.own[key]) },
          { head: "S3 Tables", look: "number", cell: ([key]) => dollars(cost.s3_tables[key]) },
        ]}
      />
    </Card>
  );
}
