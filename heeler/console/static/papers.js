// Reviews, reports and a vendor's evidence. The service writes them as blocks of plain text.

import { get, optional, path, Refused } from "./api.js";
import { h } from "./dom.js";
import { documentButtons } from "./downloads.js";
import { facts, figure, heading, incidentLink, queryForm, refusal, table } from "./parts.js";
import { shareBar } from "./plots.js";

const MONTHS = 12;
const MONTH_KEEPS_MS = 60_000; // the service reads a month of its trail to answer
const WRITING_MS = 600_000;
const INCIDENT_ID = /^inc-\w+$/;
const SHARE = /^(100|\d?\d)(\.\d+)?%$/;
const PAPER = { format: "paper" };

export const review = {
  async load({ name, memory }) {
    const route = path`v1/incidents/${name}`;
    const { sequence } = await get(route);
    if (memory.sequence !== sequence) memory.paper = await get(`${route}/review`, PAPER, WRITING_MS);
    memory.sequence = sequence;
    return memory.paper;
  },
  view: (paper, { name }) => [
    heading(
      "Review",
      h(
        ".buttons.last",
        documentButtons(`review ${name}`, path`v1/incidents/${name}/review`),
        h("a.button", { href: path`#/incidents/${name}` }, "Back to the incident"),
      ),
    ),
    h("p.subtitle", paper.title),
    sections(paper),
  ],
};

export const evidence = {
  load: ({ name }) => get(path`v1/nodes/${name}/evidence`),
  view: (paper, { name }) => [
    heading(paper.title, h(".buttons.last", documentButtons(`evidence ${name}`, path`v1/nodes/${name}/evidence`))),
    h("p.subtitle", "This is for a vendor, so it names no job, tenant or price."),
    sections(paper),
  ],
};

export const report = monthlyPage(
  "report",
  ({ tenant, session }) => (tenant ? path`v1/report/tenants/${session.name}` : "v1/report"),
  ["shadow", "Compare with what people did"],
);
export const shadow = monthlyPage("shadow", () => "v1/shadow", ["report", "The month's report"]);

function monthlyPage(page, routeOf, [otherPage, otherLabel]) {
  return {
    load: (visit) => monthly(routeOf(visit), PAPER, visit),
    view(paper, visit) {
      const { month } = visit.parameters;
      if (paper instanceof Refused) return [heading("Report", months(page, month)), h("section.card", refusal(paper))];
      const { title, blocks } = paper;
      const headline = blocks[0]?.type === "facts" ? blocks[0].rows : [];
      return [
        heading(title, months(page, month)),
        h(
          ".buttons",
          visit.isStaff && h("a.button", { href: `#/${otherPage}` }, otherLabel),
          documentButtons(title, routeOf(visit), { month }),
        ),
        h(
          ".figures.paper",
          headline.map(([label, value]) => figure(label, value)),
        ),
        sections({ blocks: blocks.slice(headline.length ? 1 : 0) }),
      ];
    },
  };
}

/** What a route says of the month that the address names. It is asked again only now and then. */
export async function monthly(route, more, { parameters: { month }, memory }) {
  if (!memory.answer || Date.now() - memory.at > MONTH_KEEPS_MS) {
    memory.answer = await optional(get(route, { month, ...more }, WRITING_MS));
    memory.at = Date.now();
  }
  return memory.answer;
}

export function months(page, chosen) {
  const now = new Date();
  const before = (_, back) =>
    new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back)).toISOString().slice(0, 7);
  const offered = [...Array.from({ length: MONTHS }, before), ...(chosen ? [chosen] : [])];
  const options = Object.fromEntries(offered.map((month) => [month, month]));
  return queryForm(page, [{ name: "month", label: "Month", options, value: chosen }], "Show");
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
  if (SHARE.test(value)) return [shareBar(parseFloat(value) / 100), h("span", value)];
  return INCIDENT_ID.test(value) ? incidentLink(value) : value;
}
