import { runQuery } from "../api/sql";
import { useLoad } from "../api/use-api";
import { count } from "../lib/format";
import { sqlName } from "../lib/names";
import { sqlHref, tableHref, useParam } from "../lib/router";
import { atVersion } from "../sql/mentions";
import { Loaded } from "../ui/feedback";
import { Card } from "../ui/layout";
import { ResultGrid } from "../ui/result-grid";
import type { TabProps } from "./tab";

const ROWS = 100;

export function DataTab({ table }: TabProps) {
  const at = useParam("at");
  const sql = `SELECT *\nFROM ${sqlName(table)}${at && ` ${atVersion(at)}`}\nLIMIT ${ROWS}`;
  const preview = useLoad(sql, (signal) => runQuery(sql, ROWS, signal));
  const rows = preview.data?.rows.length ?? ROWS;
  return (
    <Card
      title="Preview"
      note={`${rows < ROWS ? count(rows, "row") : `The first ${ROWS} rows`}${at && `, as of ${at}`}`}
      actions={
        <>
          {at && (
            <a class="button" href={tableHref(table, "data")}>
              Back to now
            </a>
          )}
          <a href={sqlHref(sql)}>Open in SQL</a>
        </>
      }
    >
      <Loaded from={preview}>{(result) => <ResultGrid result={result} />}</Loaded>
    </Card>
  );
}
