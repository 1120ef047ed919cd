// The list of incidents. Its filters are in the address, so a view of it can be shared.

import { get, query } from "./api.js";
import { h } from "./dom.js";
import { empty, heading, incidentTable } from "./parts.js";
import { capital } from "./words.js";

const PAGE = 50;
const TYPING_MS = 150;
const STATUSES = ["open", "resolved", "expired", "dismissed", "merged"];
const ORIGINS = ["hardware", "firmware", "application", "configuration", "facility", "unknown"];

export function load({ parameters: { q, status, origin, node, from } }) {
  return get("v1/summaries", { q, status, origin, node, from, order: "newest", limit: PAGE });
}

export function view({ summaries, next }, visit) {
  const { from, ...filters } = visit.parameters;
  const to = (start, label) => h("a", { href: `#/incidents${query({ ...filters, from: start })}` }, label);
  const nothing = Object.keys(filters).length
    ? "No incident fits these filters."
    : "There have been no incidents.";
  return [
    heading("Incidents", form(filters, visit)),
    h(
      "section.card",
      summaries.length ? incidentTable(summaries, { prices: !visit.tenant }) : empty(nothing),
      (from != null || next !== null) &&
        h("p.more", from != null && to(null, "← Newest"), next !== null && to(next, "Older →")),
    ),
  ];
}

function form(filters, { memory, refresh, tenant }) {
  function oninput(event) {
    const address = `#/incidents${query(Object.fromEntries(new FormData(event.currentTarget)))}`;
    history.replaceState(null, "", address);
    clearTimeout(memory.typing);
    memory.typing = setTimeout(refresh, TYPING_MS);
  }
  const choice = (name, values) =>
    h(
      "select",
      { name, value: filters[name] ?? "", "aria-label": capital(name) },
      h("option", { value: "" }, `Any ${name}`),
      values.map((value) => h("option", { value, selected: value === filters[name] }, capital(value))),
    );
  const placeholder = `Find a fault${tenant ? " or job" : ", node, job or tenant"}`;
  return h(
    "form.filters",
    { role: "search", oninput, onsubmit: (event) => event.preventDefault() },
    h("input", {
      type: "search",
      name: "q",
      value: filters.q ?? "",
      placeholder,
      maxlength: 253,
      "aria-label": placeholder,
    }),
    choice("status", STATUSES),
    choice("origin", ORIGINS),
    filters.node && h("input", { name: "node", value: filters.node, "aria-label": "Node" }),
  );
}
