// The settings that have a field of their own, and how each is typed and shown.

import { size } from "../lib/format";

export interface Setting {
  key: string;
  label: string;
  usual: string;
  choices?: string[];
  /** For a property that counts bytes or milliseconds: the unit in which it is typed. */
  unit?: { name: string; factor: number };
}

const SWITCH = { usual: "true", choices: ["true", "false"] };
const MEGABYTES = { name: "MB", factor: 1024 ** 2 };
const HOURS = { name: "hours", factor: 3_600_000 };

export const SETTINGS: Setting[] = [
  { key: "firn.compaction.enabled", label: "Compact by itself", ...SWITCH },
  {
    key: "firn.compaction.strategy",
    label: "Compaction strategy",
    usual: "auto",
    choices: ["auto", "binpack", "sort", "z-order"],
  },
  {
    key: "write.target-file-size-bytes",
    label: "Target file size",
    usual: String(512 * MEGABYTES.factor),
    unit: MEGABYTES,
  },
  { key: "firn.expiry.enabled", label: "Expire snapshots", ...SWITCH },
  {
    key: "history.expire.max-snapshot-age-ms",
    label: "Keep snapshots for",
    usual: String(120 * HOURS.factor),
    unit: HOURS,
  },
  { key: "history.expire.min-snapshots-to-keep", label: "Snapshots to keep at least", usual: "1" },
  { key: "firn.sweep.enabled", label: "Sweep unused files", ...SWITCH },
  { key: "firn.sweep.unreferenced-for", label: "Mark unused files after", usual: "3d" },
  { key: "firn.sweep.noncurrent-for", label: "Then remove them after", usual: "10d" },
];

/** Whether a change of it can make maintenance remove something sooner. */
export const canDestroy = (key: string) =>
  /^(history\.expire\.|firn\.(expiry|sweep|record-expiry)\.|gc\.enabled$|firn\.ingest\.max-snapshots$)/.test(
    key,
  );

export const typedOf = ({ unit }: Setting, value: string) =>
  unit && /^\d+$/.test(value) ? String(Number(value) / unit.factor) : value;

/** What is no number goes as it is, for the server to judge. */
export const storedOf = ({ unit }: Setting, typed: string) =>
  unit && /^\d*\.?\d+$/.test(typed) ? String(Math.round(Number(typed) * unit.factor)) : typed;

export function shownOf(setting: Setting, value: string): string {
  if (setting.choices === SWITCH.choices) return value.toLowerCase() === "true" ? "On" : "Off";
  if (!setting.unit || !/^\d+$/.test(value)) return value;
  if (setting.unit === MEGABYTES) return size(Number(value));
  return `${Number((Number(value) / HOURS.factor).toPrecision(4))} hours`;
}
