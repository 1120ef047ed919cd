// The fleet at a glance, or one rack of it.

import { all, path, Refused } from "./api.js";
import { h } from "./dom.js";
import { walkable } from "./keys.js";
import { card, empty, everyIncident, figure, heading, incidentTable, legend, nodeLink, since, table } from "./parts.js";
import { counted, number, usd } from "./words.js";

export const HEALTHS = {
  faulty: "Faulty",
  treating: "Being treated",
  suspect: "Suspect",
  affected: "Stopped or slowed by another",
  out: "Out of service",
  quiet: "Gone quiet",
  unknown: "Never heard from",
  spare: "Spare",
  well: "Well",
};
const MOST_CELLS = 1024; // beyond this many nodes, a cell is a rack
const ELSEWHERE =
  "This worker does not own the cluster, so it knows the incidents and not the nodes. " +
  "Open the console of the worker whose heeler_owner metric is 1.";

export async function load({ name, glance }) {
  const nodes = Boolean(name) || glance.standing?.nodes <= MOST_CELLS;
  const racks = glance.standing && (await all("v1/racks", "racks", { name, nodes }));
  if (name && !racks?.length) throw new Refused(404, `this worker knows of no rack ${name}`);
  return racks;
}

export function view(racks, { name, glance }) {
  if (name) return rackPage(racks[0]);
  const { standing, dearest } = glance;
  const size = standing && `${counted(standing.nodes, "node")}, ${counted(standing.gpus, "GPU")}`;
  const more =
    glance.open > dearest.length &&
    h("p.more", h("a", { href: "#/incidents?status=open" }, `All ${number(glance.open)} open incidents`));
  return [
    heading("Fleet", h("span.note", size)),
    glance.quarantined.length > 0 &&
      card("Quarantined: Heeler failed on these", incidentTable(glance.quarantined)),
    h(".figures", incidentFigures(glance), standing && fleetFigures(standing)),
    h(
      ".columns",
      card("Racks", standing ? floor(racks, standing.health) : empty(ELSEWHERE)),
      standing &&
        h(".stack", card("Budget", budget(standing.budget)), card("Sources", sources(standing.sources))),
    ),
    card(
      "Open incidents, the costliest first",
      dearest.length ? incidentTable(dearest, { every: everyIncident({ status: "open" }) }) : empty("None."),
      more,
    ),
  ];
}

function incidentFigures({ open, asking, stuck, usd_per_hour, standing }) {
  const idle = standing?.idle_usd_per_hour ?? 0;
  const split = idle ? `${usd(usd_per_hour)} to faults, ${usd(idle)} to cordoned nodes` : "to open incidents";
  const lost = usd_per_hour + idle;
  return [
    figure("Being lost", [usd(lost), " ", h("small", "an hour")], split, { tone: lost > 0 && "bad" }),
    figure("Open incidents", number(open), `${counted(stuck, "plan")} stuck`, {
      href: "#/incidents?status=open",
    }),
    figure("Waiting for approval", number(asking), asking ? "Answer them" : "Nothing to answer", {
      href: "#/approvals",
      tone: asking > 0 && "ask",
    }),
  ];
}

function fleetFigures({ spares, sources }) {
  const quiet = sources.filter((source) => source.quiet).map((source) => source.name);
  return [
    figure("Spares free", number(spares.free), `${number(spares.promised)} more promised to plans`),
    figure(
      "Quiet sources",
      number(quiet.length),
      quiet.join(", ") || `of ${counted(sources.length, "source")}`,
      { tone: quiet.length > 0 && "ask" },
    ),
  ];
}

function floor(racks, counts) {
  if (!racks.length)
    return h(
      "p.empty",
      ["No node is known yet. Start ", h("code", "heeler collect"), ". To look around first, run "],
      [h("code", "heeler send examples/last-night"), " in Heeler's checkout, or ", h("code", "heeler demo --serve"), "."],
    );
  const present = Object.entries(HEALTHS).filter(([health]) => counts[health]);
  const drawn = racks[0].nodes
    ? h(".racks", walkable("Nodes"), racks.map(cabinet))
    : h(".tiles", walkable("Racks"), racks.map(tile));
  return [
    legend(present.map(([health, label]) => [health, label, counts[health]])),
    drawn,
    !racks[0].nodes && h("p.note", "Each square is a rack, in the colour of its worst node."),
  ];
}

export function cell(kind, label, href) {
  return h("a.cell", { class: kind, href, title: label, "aria-label": label, tabindex: -1 });
}

function cabinet({ name, nodes }) {
  const seat = ([node, health]) =>
    cell(health, `${node}: ${HEALTHS[health] ?? health}`, path`#/nodes/${node}`);
  return h(".rack", h("span.name", name), h(".seats", Object.entries(nodes).map(seat)));
}

function tile({ name, health, counts }) {
  const tally = Object.entries(counts).map(
    ([kind, count]) => `${count} ${(HEALTHS[kind] ?? kind).toLowerCase()}`,
  );
  return cell(health, `${name}: ${tally.join(", ")}`, path`#/racks/${name}`);
}

function rackPage({ name, nodes }) {
  const row = ([node, health]) =>
    h("tr", { "data-row": true }, h("td", nodeLink(node)), h("td", healthOf(health)));
  return [heading(`Rack ${name}`), card("Nodes", table(["Node", "Health"], Object.entries(nodes).map(row)))];
}

export const healthOf = (health) =>
  h("span.health", h("span.cell", { class: health }), HEALTHS[health] ?? health);

function budget(use) {
  const meter = (label, used, most, show) =>
    h(
      ".meter",
      { class: used > 0 && used >= most && "full" },
      h("span", label),
      h("span", h("b", show(used)), ` of ${show(most)}`),
      h(".track", h(".fill", { style: { width: `${Math.min((100 * used) / most || 0, 100)}%` } })),
    );
  return [
    meter("Nodes out of service", use.out, use.most_out, number),
    meter("Unasked drains, last hour", use.drains, use.most_drains, number),
    meter("Unasked spending, last hour", use.usd, use.most_usd, usd),
  ];
}

function sources(heard) {
  const row = ({ name, nodes, quiet, heard }) =>
    h(
      "tr",
      h("td", name),
      h("td.number", number(nodes)),
      h("td.number", quiet ? h("b.ask", number(quiet)) : "0"),
      h("td.number", since(heard)),
    );
  return heard.length
    ? table(["Source", ">Nodes", ">Quiet", ">Heard"], heard.map(row))
    : empty("No source that polls has been heard.");
}
