import type { Figures, Health, Overview, Work } from "../api/types";
import { count, size, whole } from "../lib/format";
import { Stat } from "../ui/layout";
import { HEALTHS } from "../ui/text";

export const liveBytes = (of: Figures) => of.data_bytes + of.delete_bytes;
export const storedBytes = (of: Figures) => liveBytes(of) + of.history_bytes + of.noncurrent_bytes;

export const StorageStat = ({ figures }: { figures: Figures }) => (
  <Stat label="Storage" value={size(storedBytes(figures))}>
    {size(liveBytes(figures))} live · {size(figures.history_bytes)} history
    {figures.noncurrent_bytes > 0 && ` · ${size(figures.noncurrent_bytes)} to sweep`}
  </Stat>
);

export function SavedStat({ work }: { work: Work }) {
  const fewer = Math.max(0, work.files_compacted - work.files_written);
  return (
    <Stat label="Saved in 30 days" value={count(fewer, "file")}>
      {whole(work.files_compacted)} merged into {whole(work.files_written)} ·{" "}
      {size(work.bytes_swept)} swept
    </Stat>
  );
}

function HealthStat({ overview: { healths, table_count } }: { overview: Overview }) {
  const { failing, warning, ok } = healths;
  let verdict = ok ? `${whole(ok)} healthy` : count(table_count, "table");
  if (ok === table_count) verdict = "All healthy";
  if (warning) verdict = `${whole(warning)} to look at`;
  return (
    <Stat
      label="Health"
      value={failing ? <span class="ink bad">{whole(failing)} failing</span> : verdict}
    >
      <div class="health-bar" role="img" aria-label={`${ok} of ${table_count} tables are healthy`}>
        {(Object.keys(HEALTHS) as Health[]).map(
          (each) =>
            healths[each] > 0 && (
              <i
                key={each}
                class={HEALTHS[each].tone}
                style={{ flexGrow: healths[each] }}
                title={`${HEALTHS[each].label}: ${whole(healths[each])}`}
              />
            ),
        )}
      </div>
    </Stat>
  );
}

export function Totals({ overview }: { overview: Overview }) {
  const { totals } = overview;
  return (
    <div class="stats">
      <HealthStat overview={overview} />
      <Stat label="Compaction backlog" value={size(totals.backlog_bytes)}>
        {count(totals.data_files, "data file")} · {count(totals.delete_files, "delete file")}
      </Stat>
      <StorageStat figures={totals} />
      <SavedStat work={overview.work} />
    </div>
  );
}
