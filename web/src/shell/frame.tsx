import { LogOut, Menu, Moon, Sun } from "lucide-preact";
import { Fragment, type ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { signOut } from "../api/session";
import { useViewer } from "../api/viewer";
import { currentBucket, href, navigate, place, segmentsOf } from "../lib/router";
import { useStore } from "../lib/store";
import { isDark, toggleTheme } from "../lib/theme";
import { Select } from "../ui/fields";
import { Logo } from "./logo";
import { SECTIONS } from "./sections";

function searchOnSlash(event: KeyboardEvent) {
  const isTyping =
    event.target instanceof Element &&
    event.target.closest("input, select, textarea, dialog, [contenteditable]");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (segmentsOf(place.value)?.[0] !== "search") navigate(href("search"));
  else document.querySelector<HTMLElement>("main input")?.focus();
}

function Links({ current }: { current: string }) {
  const viewer = useViewer();
  return (
    <nav aria-label="Main">
      {SECTIONS.filter((each) => each.isFor?.(viewer) ?? true).map((each) => (
        <Fragment key={each.path}>
          {each.heading && <div class="menu-heading">{each.heading}</div>}
          <a href={href(each.path)} aria-current={each.path === current ? "page" : undefined}>
            <each.icon size={16} />
            {each.label}
            {each.path === "search" && <kbd aria-hidden="true">/</kbd>}
          </a>
        </Fragment>
      ))}
    </nav>
  );
}

function Account() {
  const { name } = useViewer();
  const dark = useStore(isDark);
  const theme = dark ? "Light theme" : "Dark theme";
  return (
    <div class="account">
      <span class="avatar" aria-hidden="true">
        {Array.from(name)[0]}
      </span>
      <span class="account-name" title={name}>
        {name}
      </span>
      <button class="icon" aria-label={theme} title={theme} onClick={toggleTheme}>
        {dark ? <Sun size={16} /> : <Moon size={16} />}
      </button>
      <button class="icon" aria-label="Sign out" title="Sign out" onClick={signOut}>
        <LogOut size={16} />
      </button>
    </div>
  );
}

export function Frame({ children }: { children: ComponentChildren }) {
  const url = useStore(place);
  const [first = "", space = "", name = ""] = segmentsOf(url) ?? [];
  const section = first === "tables" ? "" : first;
  const buckets = [...new Set([currentBucket(), ...useViewer().buckets])].sort();
  const [openAt, setOpenAt] = useState<URL>();
  const isOpen = openAt === url;
  const main = useRef<HTMLElement>(null);
  const hasMoved = useRef(false);

  useEffect(() => {
    addEventListener("keydown", searchOnSlash);
    return () => removeEventListener("keydown", searchOnSlash);
  }, []);
  // As if a new page had loaded. A table's tabs count as one page.
  useLayoutEffect(() => {
    if (hasMoved.current) main.current?.focus({ preventScroll: true });
    hasMoved.current = true;
    scrollTo(0, 0);
  }, [first, space, name]);

  return (
    <div class="frame">
      <button class="skip primary" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <aside class={isOpen ? "sidebar open" : "sidebar"}>
        <div class="brand">
          <a href={href("")}>
            <Logo size={26} /> firn
          </a>
          <button
            class="icon"
            aria-label="Menu"
            aria-expanded={isOpen}
            onClick={() => setOpenAt(isOpen ? undefined : url)}
          >
            <Menu size={18} />
          </button>
        </div>
        <div class="menu">
          {buckets.length > 1 && (
            <Select
              label="Table bucket"
              value={currentBucket()}
              options={buckets.map((each) => [each, each])}
              onChange={(bucket) => navigate(href(section, {}, bucket))}
            />
          )}
          <Links current={section} />
          <Account />
        </div>
      </aside>
      <main ref={main} tabIndex={-1}>
        {children}
      </main>
    </div>
  );
}
