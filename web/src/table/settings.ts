// The settings that have a field of their own, and how each is typed and shown.

import { size } from "../lib/format";

interface Unit {
  name?: string;
  example: string;
  spell: (stored: number) => string;
  /** NaN for what it cannot read. */
  read: (typed: string) => number;
}

export interface Setting {
  key: string;
  label: string;
  usual: string;
  choices?: string[];
  /** For a property that counts bytes or milliseconds: the unit in which it is typed. */
  unit?: Unit;
}

const SWITCH = { usual: "true", choices: ["true", "false"] };
const MB = 1024 ** 2;
const DAY_MS = 86_400_000;
const LENGTHS = Object.entries({ d: DAY_MS, h: 3_600_000, m: 60_000, s: 1000, ms: 1 });

const MEGABYTES: Unit = {
  name: "MB",
  example: "a number such as 512",
  spell: (bytes) => String(bytes / MB),
  read: (typed) => (/^\d*\.?\d+$/.test(typed) ? Number(typed) * MB : NaN),
};

/** As the server reads the sweep's, where M is refused since it could be months. */
const DURATION: Unit = {
  example: "a duration such as 30s, 10m, 12h or 7d",
  spell: (ms) => {
    const [name, length] = LENGTHS.find(([, each]) => ms % each === 0) ?? ["ms", 1];
    return `${ms / length}${name}`;
  },
  read: (typed) => {
    const [, number, name] = /^(\d*\.?\d+) *(ms|m|[sShHdD])$/.exec(typed) ?? [];
    return Number(number) * (LENGTHS.find(([each]) => each === name?.toLowerCase())?.[1] ?? NaN);
  },
};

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
    usual: String(512 * MB),
    unit: MEGABYTES,
  },
  { key: "firn.expiry.enabled", label: "Expire snapshots", ...SWITCH },
  {
    key: "history.expire.max-snapshot-age-ms",
    label: "Keep snapshots for",
    usual: String(5 * DAY_MS),
    unit: DURATION,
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
  unit && /^\d+$/.test(value) ? unit.spell(Number(value)) : value;

/** Undefined for what its unit cannot read. Text without a unit is for the server to judge. */
export function storedOf({ unit }: Setting, typed: string): string | undefined {
  if (!unit || !typed) return typed;
  const stored = Math.round(unit.read(typed));
  return Number.isSafeInteger(stored) ? String(stored) : undefined;
}

export function shownOf(setting: Setting, value: string): string {
  if (setting.choices === SWITCH.choices) return value.toLowerCase() === "true" ? "On" : "Off";
  if (setting.unit === MEGABYTES && /^\d+$/.test(value)) return size(Number(value));
  return typedOf(setting, value);
}
