import UPlot from "uplot";

import { percent, short } from "../lib/format";

/** A job, drawn across the chart. */
export interface Mark {
  at: number;
  hasFailed: boolean;
  text: string;
}

const HEIGHT = 220;
const NEAR_PIXELS = 8;
// eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- uPlot has it only as a type.
const RIGHT: UPlot.Axis.Side = 1;
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) =>
  [1, 2, 5].map((step) => step * 10 ** power),
);

/** A canvas knows nothing of CSS variables. */
function colorOf(host: HTMLElement, name: string): string {
  host.style.color = `var(--${name})`;
  return getComputedStyle(host).color;
}

function timeLabels(_plot: UPlot, ticks: number[], _axis: number, _space: number, step: number) {
  const [from, to] =
    step >= 86_400 ? [0, 10] : step >= 3600 ? [5, 16] : step >= 60 ? [11, 16] : [11, 19];
  const end = step < 1 ? 22 : to;
  return ticks.map((at) => new Date(at * 1000).toISOString().slice(from, end).replace("T", " "));
}

function drawMarks(plot: UPlot, marks: Mark[], colors: { good: string; bad: string }) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  ctx.save();
  ctx.lineWidth = unit;
  ctx.setLineDash([3 * unit, 3 * unit]);
  for (const mark of marks) {
    const x = Math.round(plot.valToPos(mark.at, "x", true)) + 0.5;
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.strokeStyle = ctx.fillStyle = mark.hasFailed ? colors.bad : colors.good;
    ctx.globalAlpha = marks.length > 30 ? 0.15 : 0.55;
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    ctx.globalAlpha = 1;
    ctx.beginPath();
    ctx.arc(x, bbox.top - 4 * unit, 3.5 * unit, 0, 2 * Math.PI);
    ctx.fill();
  }
  ctx.restore();
}

export function trendOptions(
  host: HTMLElement,
  marks: () => Mark[],
  onPoint: (pointed: { index?: number; mark?: Mark }) => void,
): UPlot.Options {
  const color = (name: string) => colorOf(host, name);
  const markColors = { good: color("good"), bad: color("bad") };
  const axis = {
    stroke: color("muted"),
    font: `11px ${getComputedStyle(host).fontFamily}`,
    ticks: { show: false },
    grid: { show: false },
  };
  const line = { width: 1.75, points: { show: false }, paths: UPlot.paths.stepped?.({ align: 1 }) };
  const point = (plot: UPlot) => {
    const { left = -1 } = plot.cursor;
    if (left < 0) {
      onPoint({});
      return;
    }
    const away = (mark: Mark) => Math.abs(plot.valToPos(mark.at, "x") - left);
    const [nearest] = marks().toSorted((a, b) => away(a) - away(b));
    const at = plot.posToVal(left, "x");
    onPoint({
      index: Array.from(plot.data[0]).findLastIndex((each) => each <= at),
      mark: nearest && away(nearest) < NEAR_PIXELS ? nearest : undefined,
    });
  };
  return {
    width: host.clientWidth,
    height: HEIGHT,
    padding: [12, 0, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { dist: NEAR_PIXELS } },
    tzDate: (at) => UPlot.tzDate(new Date(at * 1000), "Etc/UTC"),
    scales: {
      y: { range: (_plot, _least, most) => [0, Math.max(4, most * 1.1)] },
      share: { range: (_plot, _least, most) => [0, Math.min(1, Math.max(0.1, (most || 0) * 1.1))] },
    },
    axes: [
      { ...axis, size: 28, space: 110, values: timeLabels },
      {
        ...axis,
        size: 42,
        incrs: WHOLE_STEPS,
        grid: { stroke: color("line"), width: 1 },
        values: (_plot, ticks) => ticks.map(short),
      },
      {
        ...axis,
        scale: "share",
        side: RIGHT,
        size: 48,
        space: 45,
        values: (_plot, ticks) => ticks.map(percent),
      },
    ],
    series: [
      {},
      { ...line, stroke: color("accent"), fill: color("accent-wash") },
      { ...line, stroke: color("violet") },
      { ...line, stroke: color("amber"), scale: "share", dash: [5, 3] },
    ],
    hooks: { draw: [(plot) => drawMarks(plot, marks(), markColors)], setCursor: [point] },
  };
}
