import type { Placed } from "./lanes";

const MARGIN = 22;
const LANE_WIDTH = 16;
const MOST_WIDTH = 112;
const COLORS = ["violet", "amber", "good"];

const colorOf = (lane: number) =>
  `var(--${(lane > 0 ? COLORS[(lane - 1) % COLORS.length] : undefined) ?? "accent"})`;

export const laneCount = (rows: Placed[]) =>
  1 + Math.max(0, ...rows.flatMap((row) => [row.lane, ...row.joining, ...row.passing]));

/** One row's slice of the graph. It stretches to the row's height. */
export function GraphSlice({ row, lanes }: { row: Placed; lanes: number }) {
  const step = Math.min(LANE_WIDTH, MOST_WIDTH / lanes);
  const x = (lane: number) => MARGIN + lane * step;
  const width = x(lanes - 1) + 12;
  const line = (lane: number, d: string) => (
    <path key={d} d={d} style={{ stroke: colorOf(lane) }} />
  );
  return (
    <div class="graph" style={{ width: `${width}px` }} aria-hidden="true">
      <svg viewBox={`0 0 ${width} 100`} preserveAspectRatio="none">
        {row.passing.map((lane) => line(lane, `M${x(lane)} 0V100`))}
        {row.joining.map((lane) => line(lane, `M${x(lane)} 0Q${x(lane)} 50 ${x(row.lane)} 50`))}
        {row.hasParent && line(row.lane, `M${x(row.lane)} 50V100`)}
      </svg>
      <i
        class={row.snapshot.refs.length ? "named" : undefined}
        style={{ left: `${x(row.lane)}px`, color: colorOf(row.lane) }}
      />
    </div>
  );
}
