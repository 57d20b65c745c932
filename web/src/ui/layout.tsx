import type { LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";

interface Parent {
  children?: ComponentChildren;
}

interface Headed extends Parent {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
}

export function Page(props: Headed & { heading?: ComponentChildren; badge?: ComponentChildren }) {
  const { title, heading, badge, note, actions, children } = props;
  useEffect(() => {
    document.title = `${title} · firn`;
  }, [title]);
  return (
    <div class="page">
      <header class="page-head">
        <div>
          <div class="row">
            <h1>{heading ?? title}</h1>
            {badge}
          </div>
          {note && <div class="muted page-note">{note}</div>}
        </div>
        <div class="row">{actions}</div>
      </header>
      {children}
    </div>
  );
}

export function Card({ title, note, actions, children }: Headed) {
  return (
    <section class="card" aria-label={title}>
      <header class="card-head">
        <div>
          <h2>{title}</h2>
          {note && <p class="muted small">{note}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </section>
  );
}

export function Stat(props: Parent & { label: string; value: ComponentChildren }) {
  return (
    <div class="card stat" role="group" aria-label={props.label}>
      <div class="muted">{props.label}</div>
      <div class="stat-value">{props.value}</div>
      <div class="muted small">{props.children}</div>
    </div>
  );
}

export function Empty({
  icon: Icon,
  title,
  children,
}: Parent & { icon: LucideIcon; title: string }) {
  return (
    <div class="empty">
      <span class="empty-icon">
        <Icon size={20} />
      </span>
      <h3>{title}</h3>
      <div class="muted">{children}</div>
    </div>
  );
}

/** Pairs of a name and its value. Those without a value are left out. */
export function Details({ items }: { items: [string, ComponentChildren][] }) {
  return (
    <dl class="details">
      {items.map(
        ([name, value]) =>
          value != null &&
          value !== "" && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export interface Choice {
  label: ComponentChildren;
  href: string;
  isCurrent: boolean;
}

/** Links to the variants of a view, so that each has its URL. */
export function Choices(props: { label: string; look: "tabs" | "segments"; items: Choice[] }) {
  const nav = useRef<HTMLElement>(null);
  const current = props.items.findIndex((item) => item.isCurrent);
  // On a narrow screen it may be out of sight.
  useEffect(() => {
    const link = nav.current?.querySelector<HTMLElement>("[aria-current]");
    if (!link || !nav.current) return;
    nav.current.scrollLeft = link.offsetLeft - (nav.current.clientWidth - link.clientWidth) / 2;
  }, [current]);
  return (
    <nav ref={nav} class={props.look} aria-label={props.label}>
      {props.items.map((item, i) => (
        <a key={i} href={item.href} aria-current={item.isCurrent ? "page" : undefined}>
          {item.label}
        </a>
      ))}
    </nav>
  );
}
