// One node, and its history.

import { get, optional, path, query, Refused } from "./api.js";
import { doneButton, nodeButtons, stepButtons } from "./controls.js";
import { h } from "./dom.js";
import { healthOf } from "./fleet.js";
import { interior } from "./interior.js";
import {
  badge,
  card,
  empty,
  everyIncident,
  facts,
  gpuLink,
  heading,
  incidentLink,
  incidentTable,
  jobLink,
  refusal,
  since,
  some,
  table,
} from "./parts.js";
import { repairTable } from "./repairs.js";
import { silenceTable } from "./silences.js";
import { templateTable } from "./unexplained.js";
import { capital, spaced } from "./words.js";

const LATEST = 25;
const NAMED = 16;

export async function load({ name }) {
  const [node, history] = await Promise.all([
    optional(get(path`v1/nodes/${name}`)),
    get("v1/summaries", { node: name, order: "newest", limit: LATEST }),
  ]);
  return { node, history };
}

export function view({ node, history }, visit) {
  const { name } = visit;
  const older = h(
    "p.more",
    h("a", { href: `#/incidents${query({ node: name, from: history.next })}` }, "Older →"),
  );
  const incidents = card(
    "Incidents",
    history.summaries.length
      ? incidentTable(history.summaries, { every: everyIncident({ node: name }) })
      : empty("It has not been at fault, in a plan, or used as a spare."),
    history.next !== null && older,
  );
  if (node instanceof Refused) return [heading(name), card("Now", refusal(node)), incidents];
  const isSick = ["faulty", "suspect"].includes(node.health) && !node.treatment && !node.repair;
  const buttons = h(
    ".buttons.last",
    isSick && doneButton(name, "Someone has repaired it, outside any plan.", visit),
    nodeButtons(node, visit),
    h("a.button", { href: path`#/nodes/${name}/evidence` }, "Evidence"),
  );
  return [
    heading(name, healthOf(node.health), buttons),
    h(
      ".columns",
      h(
        ".stack",
        node.treatment && card("Treatment", treatment(node.treatment, visit)),
        node.repair && card("Repair", repairTable([node.repair], visit)),
        node.hit_by.length > 0 && card("Faults elsewhere that reach it", incidentTable(node.hit_by)),
        node.silences.length > 0 && card("Silences", silenceTable(node.silences, visit)),
        card("Inside", interior(node)),
        incidents,
        node.unexplained.length > 0 && card("Errors that no rule explains", templateTable(node.unexplained)),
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
    ["Last listed as", node.state ? capital(node.state) : "No scheduler has said"],
    ["Cordoned for", node.closed],
    ["Jobs", some(node.jobs, NAMED, jobLink)],
    ["Marked", node.marks.map(spaced).join(", ")],
    ["Switches", some(node.switches, NAMED)],
    ["NVLink domain", node.nvlink_domain],
    ...Object.entries(node.versions).map(([what, version]) => [capital(spaced(what)), version]),
    ["Last heard", Object.entries(node.heard).map(([source, time]) => h("div", `${source}, `, since(time)))],
  ]);
}

function treatment(shown, visit) {
  const { state, remedy, step, detail, action, started } = shown;
  return [
    h(
      "p.progress",
      badge(state),
      capital(spaced(remedy)),
      step && `, at the step “${spaced(step)}”. `,
      detail,
      stepButtons(shown, visit),
    ),
    h("p.note", "Begun ", since(started), action.startsWith("inc-") && [", for ", incidentLink(action)]),
  ];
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
      columns.map(([key]) => h("td", gpu[key] && ["serial", "uuid"].includes(key) ? gpuLink(gpu[key]) : gpu[key])),
    );
  return table(
    columns.map(([, label]) => label),
    cards.map(row),
  );
}
