// Repairs from their plans to the nodes' return, and those that are put off.

import { get, path } from "./api.js";
import { repairButtons } from "./controls.js";
import { h } from "./dom.js";
import { badge, card, empty, gpuLink, heading, incidentLink, nodeLink, since, some, table } from "./parts.js";
import { number } from "./words.js";

const NAMED = 4;

export const load = () => get("v1/repairs");

export function view({ repairs, wanted, mean_hours }, visit) {
  const [open, closed] = [false, true].map((isClosed) => repairs.filter((one) => Boolean(one.closed) === isClosed));
  const racks = new Map(wanted.flatMap((one) => one.nodes.map((node) => [node, one.location.rack])));
  const recorded = new Set(open.map((one) => one.node));
  const later = wanted.filter((one) => !one.nodes.every((node) => recorded.has(node)));
  const mean = mean_hours !== null && `The latest took ${number(mean_hours)} h each, and plans count on that.`;
  const how = visit.mayAnswer ? " A node's page opens one." : "";
  return [
    heading("Repairs", h("span.note", mean)),
    card("Under way", open.length ? repairTable(open, visit, racks) : empty(`None.${how}`)),
    later.length > 0 && card("Put off while the node works", putOff(later, visit)),
    closed.length > 0 && card("Ended", repairTable(closed, visit)),
  ];
}

export function repairTable(repairs, visit, racks = new Map()) {
  const serials = ({ old_serial, new_serial }) => [
    old_serial && gpuLink(old_serial),
    new_serial && [" → ", gpuLink(new_serial)],
  ];
  const row = (one) =>
    h(
      "tr",
      { "data-key": `${one.node} ${one.opened}` },
      h(
        "td.what",
        h("b", visit.isStaff ? nodeLink(one.node) : one.node, racks.get(one.node) && `, rack ${racks.get(one.node)}`),
        " ",
        h("span.note", visit.isStaff ? incidentLink(one.incident, one.title) : one.title),
      ),
      h("td", badge(one.state)),
      h("td", one.ticket, one.ticket && one.vendor_state && ": ", one.vendor_state),
      h("td", one.part, one.part && (one.old_serial || one.new_serial) && ", ", serials(one)),
      h("td.number", since(one.opened)),
      h(
        "td",
        h(
          ".buttons",
          !one.closed && repairButtons(one, visit),
          h("a.button", { href: path`#/nodes/${one.node}/evidence` }, "Evidence"),
        ),
      ),
    );
  return table(["Node", "State", "Ticket", "Part", ">Opened", ""], repairs.map(row));
}

function putOff(wanted, { isStaff }) {
  const row = ({ incident, title, nodes, location, detail }) =>
    h(
      "tr",
      h("td.what", isStaff ? incidentLink(incident, title) : title),
      h("td", some(nodes, NAMED, isStaff ? nodeLink : undefined)),
      h("td", location.rack),
      h("td.plan", detail),
    );
  return table(["Fault", "Nodes", "Rack", "Plan"], wanted.map(row));
}
