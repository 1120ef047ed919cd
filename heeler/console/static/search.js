// What the search box has found.

import { get, query } from "./api.js";
import { h } from "./dom.js";
import { jobTable } from "./jobs.js";
import { card, empty, everyIncident, gpuLink, heading, incidentTable, nodeLink, some } from "./parts.js";
import { templateTable } from "./unexplained.js";

const MOST = 20; // that the service gives of each kind

export const load = ({ parameters: { q } }) => get("v1/search", { q });

export function view(found, { parameters: { q = "" }, tenant }) {
  const { incidents, jobs, nodes, gpus, lines } = found;
  const more = (page, items) =>
    items.length >= MOST && h("p.more", h("a", { href: `#/${page}${query({ q })}` }, "All of them →"));
  return [
    heading(`Search for “${q}”`),
    nodes.length > 0 && card("Nodes", h("p", some(nodes, MOST, nodeLink))),
    gpus.length > 0 && card("GPUs", h("p", some(gpus, MOST, gpuLink))),
    jobs.length > 0 && card("Jobs", jobTable(jobs, q), more("jobs", jobs)),
    incidents.length > 0 &&
      card("Incidents", incidentTable(incidents, { prices: !tenant, every: everyIncident({ q }) }), more("incidents", incidents)),
    lines.length > 0 && card("Errors that no rule explains", templateTable(lines)),
    Object.values(found).every((items) => !items.length) && h("section.card", empty("Nothing fits that.")),
  ];
}
