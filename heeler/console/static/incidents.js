// The list of incidents. Its filters are in the address, so a view of it can be shared.

import { get, query } from "./api.js";
import { h } from "./dom.js";
import { empty, everyIncident, heading, incidentTable, pager } from "./parts.js";
import { capital, spaced } from "./words.js";

const PAGE = 50;
const TYPING_MS = 150;
const STATUSES = ["open", "resolved", "expired", "dismissed", "merged"];
const STATES = ["awaiting_approval", "running", "stuck", "rejected", "held", "paused", "observed"];
const ORIGINS = ["hardware", "firmware", "application", "configuration", "facility", "unknown"];

export const load = (visit) =>
  get("v1/summaries", { ...wanted(visit), from: visit.parameters.from, order: "newest", limit: PAGE });

function wanted({ parameters: { q, status, state, origin, node }, tenant }) {
  return { q, status, state, origin, node: tenant ? null : node };
}

export function view({ summaries, next }, visit) {
  const { from, ...filters } = visit.parameters;
  const nothing = Object.keys(filters).length
    ? "No incident fits these filters."
    : "There have been no incidents.";
  return [
    heading("Incidents", form(filters, visit)),
    h(
      "section.card",
      summaries.length
        ? incidentTable(summaries, { prices: !visit.tenant, every: everyIncident(wanted(visit)) })
        : empty(nothing),
      pager("incidents", visit.parameters, next),
    ),
  ];
}

function form(filters, { memory, refresh, tenant }) {
  function oninput(event) {
    const address = `#/incidents${query(Object.fromEntries(new FormData(event.currentTarget)))}`;
    // Back undoes each choice, and all that was typed in one go.
    const isTyping = event.target.matches("input");
    history[isTyping && memory.wasTyping ? "replaceState" : "pushState"](null, "", address);
    memory.wasTyping = isTyping;
    clearTimeout(memory.typing);
    memory.typing = setTimeout(refresh, TYPING_MS);
  }
  const choice = (name, values) =>
    h(
      "select",
      { name, value: filters[name] ?? "", "aria-label": capital(name) },
      h("option", { value: "" }, `Any ${name}`),
      values.map((value) => h("option", { value, selected: value === filters[name] }, capital(spaced(value)))),
    );
  const placeholder = "Filter by words";
  return h(
    "form.filters",
    { oninput, onsubmit: (event) => event.preventDefault() },
    h("input", {
      type: "search",
      name: "q",
      value: filters.q ?? "",
      placeholder,
      maxlength: 253,
      "aria-label": placeholder,
    }),
    choice("status", STATUSES),
    choice("state", STATES),
    choice("origin", ORIGINS),
    filters.node && !tenant && h("input", { name: "node", value: filters.node, "aria-label": "Node" }),
  );
}
