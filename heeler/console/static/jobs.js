// The jobs, those in trouble first.

import { all, get } from "./api.js";
import { h } from "./dom.js";
import { badge, empty, heading, incidentLink, jobLink, pager, queryForm, since, table } from "./parts.js";
import { number } from "./words.js";

const PAGE = 50;

export const load = ({ parameters: { q, from } }) => get("v1/jobs", { q, from, limit: PAGE });

export function view({ jobs, next }, { parameters, tenant }) {
  const label = tenant ? "A job's id" : "A job's id, or a tenant";
  const nothing = parameters.q ? "No job fits that." : "No scheduler has listed a job.";
  return [
    heading(tenant ? "Your jobs" : "Jobs", queryForm("jobs", [{ name: "q", label, value: parameters.q }], "Find")),
    h("section.card", jobs.length ? jobTable(jobs, parameters.q) : empty(nothing), pager("jobs", parameters, next)),
  ];
}

/** `jobs` are some of those that fit the words `q`. */
export function jobTable(jobs, q) {
  const row = (one) =>
    h(
      "tr",
      { "data-key": one.id, "data-row": true },
      h("td.what", jobLink(one.id), " ", h("span.note", one.tenant)),
      h("td", badge(one.state)),
      h("td", one.incident && incidentLink(one.incident, one.trouble)),
      h("td.number", number(one.node_count)),
      h("td.number", number(one.gpus)),
      h("td.number", since(one.started)),
    );
  const everyRow = async () => (await all("v1/jobs", "jobs", { q })).map(row);
  return table(["Job", "The scheduler says", "Open incident", ">Nodes", ">GPUs", ">Started"], jobs.map(row), everyRow);
}
