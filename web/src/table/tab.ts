import type { Description, TableHealth } from "../api/types";
import type { Resource } from "../api/use-api";

/** What each of a table's tabs gets. */
export interface TabProps {
  table: Description;
  health: Resource<TableHealth>;
  mayWrite: boolean;
  mayAdmin: boolean;
}
