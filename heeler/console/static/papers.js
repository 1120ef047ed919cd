// An incident's review and the month's report. The service writes them as blocks of plain text.

import { get, optional, path, query, Refused } from "./api.js";
import { h } from "./dom.js";
import { facts, figure, heading, incidentLink, refusal, table } from "./parts.js";

const MONTHS = 12;
const REPORT_KEEPS_MS = 60_000; // the service reads a month of its trail to write one
const WRITING_MS = 600_000;
const INCIDENT_ID = /^inc-\w+$/;
const SHARE = /^(100|\d?\d)(\.\d+)?%$/;

const written = (route, month) => get(route, { month, format: "paper" }, WRITING_MS);

export const review = {
  async load({ name, memory }) {
    const route = path`v1/incidents/${name}`;
    const { sequence } = await get(route);
    if (memory.sequence !== sequence) memory.paper = await written(`${route}/review`);
    memory.sequence = sequence;
    return memory.paper;
  },
  view: (paper, { name }) => [
    heading("Review", h("a.button.last", { href: path`#/incidents/${name}` }, "Back to the incident")),
    h("p.subtitle", paper.title),
    sections(paper),
  ],
};

export const report = {
  async load({ tenant, session, parameters: { month }, memory }) {
    if (!memory.paper || Date.now() - memory.at > REPORT_KEEPS_MS) {
      memory.paper = await optional(
        written(tenant ? path`v1/report/tenants/${session.name}` : "v1/report", month),
      );
      memory.at = Date.now();
    }
    return memory.paper;
  },
  view(paper, { parameters }) {
    if (paper instanceof Refused)
      return [heading("Report", months(parameters.month)), h("section.card", refusal(paper))];
    const { title, blocks } = paper;
    const headline = blocks[0]?.type === "facts" ? blocks[0].rows : [];
    return [
      heading(title, months(parameters.month)),
      h(
        ".figures.paper",
        headline.map(([label, value]) => figure(label, value)),
      ),
      sections({ blocks: blocks.slice(headline.length ? 1 : 0) }),
    ];
  },
};

function months(chosen) {
  const now = new Date();
  const before = (_, back) =>
    new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back)).toISOString().slice(0, 7);
  const offered = new Set([...Array.from({ length: MONTHS }, before), ...(chosen ? [chosen] : [])]);
  function onsubmit(event) {
    event.preventDefault();
    location.hash = `#/report${query({ month: event.target.elements.month.value })}`;
  }
  return h(
    "form.filters",
    { onsubmit },
    h(
      "select",
      { name: "month", "aria-label": "Month" },
      [...offered].map((month) => h("option", { selected: month === chosen }, month)),
    ),
    h("button", "Show"),
  );
}

function sections({ blocks }) {
  const groups = [];
  for (const one of blocks) {
    if (one.type === "heading" || !groups.length) groups.push([]);
    groups.at(-1).push(block(one));
  }
  return groups.map((group) => h("section.card.paper", group));
}

function block({ type, text, rows, columns, numeric, lines }) {
  const row = (cells) =>
    h(
      "tr",
      cells.map((value, place) => h("td", { class: numeric[place] && "number" }, entry(value))),
    );
  switch (type) {
    case "heading":
      return h("h2", text);
    case "note":
      return h("p.note", text);
    case "facts":
      return facts(rows);
    case "lines":
      return h("pre", lines.join("\n"));
    case "table":
      return table(
        columns.map((name, place) => (numeric[place] ? ">" : "") + name),
        rows.map(row),
      );
    default:
      return h("p", text);
  }
}

function entry(value) {
  if (SHARE.test(value))
    return [h(".track.share", h(".fill", { style: { width: value } })), h("span", value)];
  return INCIDENT_ID.test(value) ? incidentLink(value) : value;
}
