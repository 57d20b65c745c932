import type { EditorView } from "@codemirror/view";
import { Check, Download, Play, Square, SquareTerminal } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { bucketPath, get } from "../api/client";
import { useLoad } from "../api/use-api";
import { useViewer } from "../api/viewer";
import { count, duration } from "../lib/format";
import { currentBucket, navigate, place, sqlHref } from "../lib/router";
import { signOuts } from "../lib/sign-outs";
import { useStore } from "../lib/store";
import { Loaded, Loading, Problem } from "../ui/feedback";
import { Card, Empty, Page } from "../ui/layout";
import { ResultGrid } from "../ui/result-grid";
import { Browser } from "./browser";
import { Catalog } from "./catalog";
import { Editor } from "./editor";
import "./sql.css";
import { TimeTravel } from "./time-travel";
import { useRun, type Answer } from "./use-run";

const TYPING_PAUSE_MS = 400;
const RUN_KEYS = navigator.userAgent.includes("Mac") ? "⌘ Enter" : "Ctrl Enter";

/** So that a look at another page does not lose the query. */
const drafts = new Map<string, string>();
signOuts.listeners.add(() => drafts.clear());

const sqlIn = (url: URL) => new URLSearchParams(url.hash.slice(1)).get("q");

function noteOn({ result, tookMs }: Answer): string {
  const { command, rows_changed: changed } = result.end ?? {};
  if (command)
    return `${command}${changed == null ? "" : ` of ${count(changed, "row")}`}, in ${duration(tookMs)}`;
  const rows = count(result.rows.length, "row");
  return result.isWhole
    ? `${rows} in ${duration(tookMs)}`
    : `The first ${rows}, in ${duration(tookMs)}. The download has them all.`;
}

function setText(editor: EditorView | null, text: string) {
  if (editor && editor.state.doc.toString() !== text)
    editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: text } });
}

export function SqlPage() {
  const inUrl = sqlIn(useStore(place));
  const author = JSON.stringify([useViewer().name, currentBucket()]);
  const [sql, setSql] = useState(inUrl ?? drafts.get(author) ?? "");
  drafts.set(author, sql);
  const view = useRef<EditorView>(null);
  const { doing, answer, error, run, download, cancel } = useRun();
  const catalog = useLoad("tables", async (signal) => {
    const { tables } = await get(bucketPath("/tables"), signal);
    return new Catalog(tables);
  });

  const hasChanged = Boolean(answer?.result.end?.command);

  // The URL follows the text, and the text follows Back and Forward. Neither runs it.
  useEffect(() => {
    if (sql === (inUrl ?? "")) return;
    const timer = setTimeout(() => {
      if (place.value.pathname.endsWith("/sql")) navigate(sqlHref(sql), "replace");
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [sql, inUrl]);
  useEffect(() => {
    const follow = () => setText(view.current, sqlIn(new URL(location.href)) ?? "");
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);

  const runText = () => {
    if (!view.current) return;
    const { state } = view.current;
    const { from, to } = state.selection.main;
    const text = state.sliceDoc(from, to).trim() || state.doc.toString();
    navigate(sqlHref(state.doc.toString()), "replace");
    if (text.trim()) run(text, true);
  };
  const rewrite = (text: string) => {
    setText(view.current, text);
    run(text, false);
  };
  const insert = (name: string, isTable: boolean) => {
    const text = isTable && !sql.trim() ? `SELECT *\nFROM ${name}\nLIMIT 100` : name;
    view.current?.dispatch(view.current.state.replaceSelection(text));
    view.current?.focus();
  };

  const downloader = answer && !hasChanged && (
    <button aria-disabled={Boolean(doing)} onClick={() => download(answer)}>
      {doing ? <i class="spinner" /> : <Download size={15} />} Download CSV
    </button>
  );
  return (
    <Page title="SQL" note="DuckDB's dialect, with your rights">
      <div class="sql">
        <div class="stack">
          <div class="card">
            <Editor
              text={sql}
              catalog={catalog.data}
              view={view}
              onChange={setSql}
              onRun={runText}
            />
            <div class="card-foot">
              <div class="row">
                <button class="primary" onClick={runText}>
                  <Play size={14} /> Run
                </button>
                {catalog.data && (
                  <TimeTravel sql={sql} catalog={catalog.data} onRewrite={rewrite} />
                )}
                {doing && (
                  <button onClick={cancel}>
                    <Square size={13} /> Stop
                  </button>
                )}
              </div>
              <span class="muted small minor">
                <kbd>{RUN_KEYS}</kbd> runs · <kbd>Ctrl Space</kbd> completes
              </span>
            </div>
          </div>
          <Card title="Result" note={answer && noteOn(answer)} actions={downloader}>
            <Problem error={error} />
            {doing === "query" && <Loading />}
            {answer && !hasChanged && <ResultGrid result={answer.result} />}
            {answer && hasChanged && (
              <Empty icon={Check} title="Done">
                {answer.result.end?.notices?.join(". ")}
              </Empty>
            )}
            {!doing && !answer && !error && (
              <Empty icon={SquareTerminal} title="Run a query to see its rows">
                Add <code>AT (VERSION =&gt; 'tag')</code> after a table to read its past.
              </Empty>
            )}
          </Card>
        </div>
        <section class="card browser" aria-label="Tables">
          <Loaded from={catalog}>{(data) => <Browser catalog={data} onPick={insert} />}</Loaded>
        </section>
      </div>
    </Page>
  );
}
