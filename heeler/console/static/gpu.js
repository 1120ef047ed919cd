// One GPU, in whichever nodes it has been.

import { get, path } from "./api.js";
import { h } from "./dom.js";
import { card, empty, heading, incidentLink, nodeLink, table } from "./parts.js";
import { repairTable } from "./repairs.js";
import { minute } from "./words.js";

export const load = ({ name }) => get(path`v1/gpus/${name}`);

export function view({ serial, uuid, stays, faults, repairs }, visit) {
  const place = (node) => (node && visit.isStaff ? nodeLink(node) : node);
  const stay = ({ node, slot, since }) => h("tr", h("td", place(node)), h("td", slot), h("td", minute(since)));
  const fault = ({ title, incident, node, time }) =>
    h(
      "tr",
      h("td.what", incident && visit.isStaff ? incidentLink(incident, title) : title),
      h("td", place(node)),
      h("td", minute(time)),
    );
  return [
    heading(`GPU ${serial ?? uuid}`, h("span.note", serial && uuid)),
    card("Where it has been", stays.length ? table(["Node", "Address", "Since"], stays.map(stay)) : empty("No node has reported it.")),
    card("Faults", faults.length ? table(["Fault", "Node", "When"], faults.map(fault)) : empty("None.")),
    repairs.length > 0 && card("Repairs", repairTable(repairs, visit)),
  ];
}
