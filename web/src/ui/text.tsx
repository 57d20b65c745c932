import { Check, Copy } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";

import type { Health, Properties } from "../api/types";
import { NONE, capitalized, relative, exactUtc } from "../lib/format";
import { parseName, spellPart, type TableName } from "../lib/names";
import { href, tableHref } from "../lib/router";

export type Tone = "good" | "warn" | "bad" | "info" | "plain";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

const STATE_TONES: Record<string, Tone | undefined> = {
  succeeded: "good",
  passed: "good",
  done: "good",
  following: "good",
  running: "info",
  copying: "info",
  queued: "info",
  starting: "info",
  pending: "info",
  paused: "warn",
  cancelled: "warn",
  interrupted: "warn",
  denied: "warn",
  failed: "bad",
  failing: "bad",
  stopped: "bad",
};

export const toneOf = (state: string) => STATE_TONES[state] ?? "plain";

/** Of a job, a stream, a check or an audit record. */
export const StateBadge = ({ state }: { state: string }) => (
  <Badge tone={toneOf(state)}>{capitalized(state)}</Badge>
);

export const HEALTHS: Record<Health, { label: string; tone: Tone }> = {
  failing: { label: "Failing", tone: "bad" },
  warning: { label: "Warning", tone: "warn" },
  ok: { label: "Healthy", tone: "good" },
  unknown: { label: "Unknown", tone: "plain" },
};

export const HealthBadge = ({ health }: { health: Health }) => (
  <Badge tone={HEALTHS[health].tone}>
    <i class="dot" />
    {HEALTHS[health].label}
  </Badge>
);

export function Time({ at }: { at: string | null | undefined }) {
  if (!at) return <span class="muted">{NONE}</span>;
  return (
    <time dateTime={at} title={exactUtc(at)}>
      {relative(at)}
    </time>
  );
}

/** The server's messages put commands between backticks. */
export const Prose = ({ text }: { text: string }) => (
  <>{text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? <code key={i}>{part}</code> : part))}</>
);

export const Name = ({ table }: { table: TableName }) => (
  <span class="name">
    <span class="muted">{table.namespace.map(spellPart).join(".")}.</span>
    {spellPart(table.name)}
  </span>
);

export const TableLink = ({ table, tab }: { table: TableName; tab?: string }) => (
  <a class="quiet" href={tableHref(table, tab)}>
    <Name table={table} />
  </a>
);

/** For replies that give a table's name as one text. */
export function SpelledLink(props: { name: string; bucket?: string; tab?: string }) {
  const table = parseName(props.name);
  if (!table) return <>{props.name}</>;
  const located = { ...table, bucket: props.bucket };
  return <TableLink table={located} tab={props.tab} />;
}

export function Tags({ tags = {} }: { tags: Properties | undefined }) {
  return (
    <>
      {Object.entries(tags).map(([key, value]) => {
        const tag = value ? `${key}=${value}` : key;
        return (
          <a key={key} class="tag" href={href("search", { tag })}>
            {tag}
          </a>
        );
      })}
    </>
  );
}

export function CodeBlock({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState<string>();
  const block = useRef<HTMLPreElement>(null);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(text);
    } catch {
      // Plain HTTP has no clipboard but on localhost, so the user presses the keys.
      if (block.current) getSelection()?.selectAllChildren(block.current);
    }
  };
  return (
    <div class="code-block">
      <pre ref={block} tabIndex={0} aria-label={label}>
        {text}
      </pre>
      <button type="button" class="icon" aria-label={`Copy ${label}`} onClick={() => void copy()}>
        {copied === text ? <Check size={15} /> : <Copy size={15} />}
      </button>
    </div>
  );
}
