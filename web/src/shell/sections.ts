import {
  Cable,
  Coins,
  LayoutDashboard,
  ListChecks,
  Plug,
  Radio,
  ScrollText,
  Search,
  SquareTerminal,
  Users,
  type LucideIcon,
} from "lucide-preact";
import type { ComponentType } from "preact";

import { UsersPage } from "../access/users-page";
import type { Viewer } from "../api/viewer";
import { ConnectPage } from "../connect/connect-page";
import { CostPage } from "../cost/cost-page";
import { JobsPage } from "../jobs/jobs-page";
import { OverviewPage } from "../overview/overview-page";
import { AuditPage } from "../pages/audit-page";
import { SearchPage } from "../pages/search-page";
import { SessionsPage } from "../pages/sessions-page";
import { StreamsPage } from "../streams/streams-page";
import { lazy } from "../ui/lazy";

interface Section {
  path: string;
  label: string;
  icon: LucideIcon;
  view: ComponentType;
  /** Starts a group in the menu. */
  heading?: string;
  isFor?: (viewer: Viewer) => boolean;
}

const SqlPage = lazy(async () => (await import("../sql/sql-page")).SqlPage);

export const SECTIONS: Section[] = [
  { path: "", label: "Overview", icon: LayoutDashboard, view: OverviewPage },
  { path: "search", label: "Search", icon: Search, view: SearchPage },
  { path: "sql", label: "SQL", icon: SquareTerminal, view: SqlPage },
  { path: "connect", label: "Connect", icon: Plug, view: ConnectPage },
  { path: "jobs", label: "Jobs", icon: ListChecks, view: JobsPage, heading: "Operate" },
  { path: "streams", label: "Streams", icon: Radio, view: StreamsPage },
  {
    path: "sessions",
    label: "Sessions",
    icon: Cable,
    view: SessionsPage,
    isFor: (viewer) => viewer.isAdmin,
  },
  { path: "cost", label: "Cost", icon: Coins, view: CostPage },
  { path: "users", label: "Users", icon: Users, view: UsersPage, heading: "Govern" },
  {
    path: "audit",
    label: "Audit",
    icon: ScrollText,
    view: AuditPage,
    isFor: (viewer) => viewer.readsAudit,
  },
];
