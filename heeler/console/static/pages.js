// Every page: its address, its tab, and who may see it.

import * as approvals from "./approvals.js";
import * as fleet from "./fleet.js";
import * as gpu from "./gpu.js";
import * as handover from "./handover.js";
import * as incident from "./incident.js";
import * as incidents from "./incidents.js";
import * as job from "./job.js";
import * as jobs from "./jobs.js";
import * as node from "./node.js";
import { evidence, report, review, shadow } from "./papers.js";
import * as placement from "./placement.js";
import * as preview from "./preview.js";
import * as repairs from "./repairs.js";
import * as search from "./search.js";
import * as silences from "./silences.js";
import * as tools from "./tools.js";
import * as trends from "./trends.js";
import * as unexplained from "./unexplained.js";

// Viewers and operators see all of them. The last item is the one other role that does.
export const PAGES = [
  [/^(?:racks\/(.+))?$/, fleet, ""],
  [/^handover$/, handover, "handover"],
  [/^incidents$/, incidents, "incidents", "tenant"],
  [/^incidents\/([^/]+)$/, incident, "incidents", "tenant"],
  [/^incidents\/([^/]+)\/review$/, review, "incidents"],
  [/^nodes\/([^/]+)\/evidence$/, evidence, "repairs", "technician"],
  [/^nodes\/(.+)$/, node, ""],
  [/^gpus\/(.+)$/, gpu, "repairs", "technician"],
  [/^approvals$/, approvals, "approvals"],
  [/^preview$/, preview, "preview"],
  [/^jobs$/, jobs, "jobs", "tenant"],
  [/^jobs\/(.+)$/, job, "jobs", "tenant"],
  [/^repairs$/, repairs, "repairs", "technician"],
  [/^silences$/, silences, "silences"],
  [/^placement$/, placement, "placement", "tenant"],
  [/^unexplained$/, unexplained, "unexplained"],
  [/^search$/, search, null, "tenant"],
  [/^trends$/, trends, "trends"],
  [/^report$/, report, "report", "tenant"],
  [/^shadow$/, shadow, "report"],
  [/^tools(?:\/(.+))?$/, tools, "tools"],
];

// The first is where each lands.
export const TABS = {
  staff: [
    "",
    "handover",
    "incidents",
    "approvals",
    "jobs",
    "repairs",
    "silences",
    "placement",
    "unexplained",
    "preview",
    "trends",
    "report",
    "tools",
  ],
  tenant: ["jobs", "incidents", "placement", "report"],
  technician: ["repairs"],
};
