import { ChevronDown, ChevronRight, Search } from "lucide-preact";
import { useMemo, useState } from "preact/hooks";

import type { TableRef } from "../api/types";
import { useLoad } from "../api/use-api";
import { count } from "../lib/format";
import { spell, sqlIdentifier, sqlName } from "../lib/names";
import { Loaded } from "../ui/feedback";
import type { Catalog } from "./catalog";
import { keyOf } from "./mentions";

const MOST_TABLES = 50;

interface Props {
  catalog: Catalog;
  onPick: (text: string, isTable: boolean) => void;
}

function Entry({ table, catalog, onPick }: Props & { table: TableRef }) {
  const [isOpen, setOpen] = useState(false);
  const description = useLoad(isOpen ? table.id : null, () => catalog.describe(table));
  return (
    <li>
      <div class="entry">
        <button
          class="icon"
          aria-label={`Columns of ${spell(table)}`}
          aria-expanded={isOpen}
          onClick={() => setOpen(!isOpen)}
        >
          {isOpen ? <ChevronDown size={14} /> : <ChevronRight size={14} />}
        </button>
        <button class="pick" title={spell(table)} onClick={() => onPick(sqlName(table), true)}>
          <span>{spell(table)}</span>
        </button>
      </div>
      {isOpen && (
        <Loaded from={description}>
          {({ columns }) =>
            columns.map(({ name, type }) => (
              <button
                key={name}
                class="pick column"
                onClick={() => onPick(sqlIdentifier(name), false)}
              >
                <span>{name}</span>
                <span class="muted small">{type}</span>
              </button>
            ))
          }
        </Loaded>
      )}
    </li>
  );
}

/** The tables beside the editor. A click puts a name into the query. */
export function Browser(props: Props) {
  const [words, setWords] = useState("");
  const { tables } = props.catalog;
  const matching = useMemo(
    () => tables.filter((table) => keyOf(table).includes(words.trim().toLowerCase())),
    [tables, words],
  );
  return (
    <>
      <div class="filter">
        <Search size={15} />
        <input
          type="search"
          aria-label="Filter tables"
          placeholder="Filter tables"
          onInput={(event) => setWords(event.currentTarget.value)}
        />
      </div>
      <ul>
        {matching.slice(0, MOST_TABLES).map((table) => (
          <Entry key={table.id} table={table} {...props} />
        ))}
      </ul>
      {!matching.length && <p class="muted small">No tables.</p>}
      {matching.length > MOST_TABLES && (
        <p class="muted small">and {count(matching.length - MOST_TABLES, "more table")}</p>
      )}
    </>
  );
}
