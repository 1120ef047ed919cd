// One node, and its history.

import { get, optional, path, query, Refused } from "./api.js";
import { h } from "./dom.js";
import { healthOf } from "./fleet.js";
import {
  badge,
  card,
  empty,
  facts,
  heading,
  incidentLink,
  incidentTable,
  refusal,
  since,
  some,
  table,
} from "./parts.js";
import { capital, number, spaced } from "./words.js";

const LATEST = 25;
const NAMED = 16;

export async function load({ name }) {
  const [node, history] = await Promise.all([
    optional(get(path`v1/nodes/${name}`)),
    get("v1/summaries", { node: name, order: "newest", limit: LATEST }),
  ]);
  return { node, history };
}

export function view({ node, history }, { name }) {
  const older = h(
    "p.more",
    h("a", { href: `#/incidents${query({ node: name, from: history.next })}` }, "Older →"),
  );
  const incidents = card(
    "Incidents",
    history.summaries.length
      ? incidentTable(history.summaries)
      : empty("It has not been at fault, in a plan, or used as a spare."),
    history.next !== null && older,
  );
  if (node instanceof Refused) return [heading(name), card("Now", refusal(node)), incidents];
  return [
    heading(name, healthOf(node.health)),
    h(
      ".columns",
      h(
        ".stack",
        node.treatment && card("Treatment", treatment(node.treatment)),
        incidents,
        node.unexplained.length > 0 && card("Errors that no rule explains", unexplained(node.unexplained)),
        node.remedies.length > 0 && card("Remedies", remedies(node.remedies)),
        node.gpus.length > 0 && card("GPUs", gpus(node.gpus)),
      ),
      card("Now", now(node)),
    ),
  ];
}

function now(node) {
  return facts([
    ["Rack", node.rack && h("a", { href: path`#/racks/${node.rack}` }, node.rack)],
    ["Model", node.model],
    ["State", node.state ? capital(node.state) : "No scheduler has said"],
    ["Cordoned for", node.closed],
    ["Jobs", some(node.jobs, NAMED)],
    ["Switches", some(node.switches, NAMED)],
    ["NVLink domain", node.nvlink_domain],
    ...Object.entries(node.versions).map(([what, version]) => [capital(spaced(what)), version]),
    ["Last heard", Object.entries(node.heard).map(([source, time]) => h("div", `${source}, `, since(time)))],
  ]);
}

function treatment({ state, remedy, step, detail, action, started }) {
  return [
    h(
      "p.progress",
      badge(state),
      capital(spaced(remedy)),
      step && `, at the step “${spaced(step)}”. `,
      detail,
    ),
    h("p.note", "Begun ", since(started), action.startsWith("inc-") && [", for ", incidentLink(action)]),
  ];
}

function unexplained(templates) {
  const row = ({ sample, node_count, like_nodes, last, incident }) =>
    h(
      "tr",
      h("td.what", h("code", sample), incident && h("span.note", "Just before ", incidentLink(incident))),
      h("td.number", `${number(node_count)} of ${number(like_nodes)}`),
      h("td.number", since(last)),
    );
  return table(["A sample line", ">Like nodes", ">Last"], templates.slice(0, LATEST).map(row));
}

function remedies(tried) {
  const row = ({ remedy, result, detail, ended }) =>
    h(
      "tr",
      h("td", capital(spaced(remedy))),
      h("td", badge(result), " ", detail),
      h("td.number", since(ended)),
    );
  return table(["Remedy", "Result", ">Ended"], tried.map(row));
}

function gpus(cards) {
  const columns = Object.entries({ id: "Address", slot: "Slot", serial: "Serial", uuid: "UUID" }).filter(
    ([key]) => cards.some((gpu) => gpu[key]),
  );
  const row = (gpu) =>
    h(
      "tr",
      columns.map(([key]) => h("td", h("code", gpu[key]))),
    );
  return table(
    columns.map(([, label]) => label),
    cards.map(row),
  );
}
