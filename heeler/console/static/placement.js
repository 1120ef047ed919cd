// Where a job should not go, which parts keep failing, and what a part would take with it.

import { get, optional, Refused } from "./api.js";
import { h } from "./dom.js";
import { badge, card, empty, gpuLink, heading, jobLink, nodeLink, queryForm, refusal, since, some, table } from "./parts.js";
import { counted, number, part as named, percent, spaced, usd } from "./words.js";

const NAMED = 4;
const MOST_JOBS = 50;
const KEEPS_MS = 15_000; // the owner weighs every fault on record to answer

export async function load({ parameters: { gpus = 512, hours = 24, part }, isStaff, memory }) {
  if (!memory.answers || Date.now() - memory.at > KEEPS_MS) {
    memory.answers = await Promise.all([
      optional(get("v1/avoid", { gpus, hours })),
      isStaff && get("v1/lemons"),
      isStaff && part && optional(get("v1/blast", { part })),
    ]);
    memory.at = Date.now();
  }
  return memory.answers;
}

export function view([avoid, lemons, blast], { parameters, isStaff }) {
  const { gpus = 512, hours = 24, part } = parameters;
  const size = [
    { name: "gpus", label: "The job's GPUs", type: "number", min: 1, value: gpus },
    { name: "hours", label: "Its hours", type: "number", min: 0, step: "any", value: hours },
  ];
  const which = [{ name: "part", label: "A node, switch, rack, rail:N or NODE/GPU3", value: part }];
  return [
    heading("Placement"),
    card(
      "Nodes to avoid",
      queryForm("placement", size, "Show", parameters),
      avoid instanceof Refused ? refusal(avoid) : avoided(avoid),
    ),
    isStaff && [
      card("Likeliest to fail again", lemons.nodes.length ? offenders(lemons) : empty("No node has a fault on its record.")),
      card(
        "If a part stopped",
        queryForm("placement", which, "Work it out", parameters),
        blast && (blast instanceof Refused ? refusal(blast) : worth(blast)),
      ),
    ],
  ];
}

function avoided({ exclude, nodes }) {
  if (!exclude) return empty("Such a job may run anywhere.");
  const row = ({ node, why, usd: loss }) =>
    h("tr", h("td", nodeLink(node)), h("td.what", why), h("td.number", loss === null ? "It cannot run" : usd(loss)));
  return [
    h("pre.draft", `sbatch --exclude=${exclude}`),
    nodes.length > 0 && table(["Node", "Why", ">Expected loss"], nodes.map(row)),
  ];
}

function offenders({ nodes, gpus }) {
  const row = ({ component, identity, lemon, state, chance, faults, kinds, last }) =>
    h(
      "tr",
      h(
        "td.what",
        component.type === "node" ? nodeLink(component.id) : h("span", named(component), identity && [" ", gpuLink(identity)]),
        " ",
        h("span.note", kinds.slice(0, NAMED).map(spaced).join(", ")),
      ),
      h("td", badge(state), lemon && [" ", h("span.badge.bad", "Lemon")]),
      h("td.number", percent(chance)),
      h("td.number", number(faults)),
      h("td.number", since(last)),
    );
  const headings = ["State", ">Risk in a week", ">Faults", ">Latest"];
  return [
    table(["Node", ...headings], nodes.map(row)),
    gpus.length > 0 && h("details", h("summary", counted(gpus.length, "GPU")), table(["GPU", ...headings], gpus.map(row))),
  ];
}

function worth({ component, effect, gpus, usd_per_hour, shares }) {
  const row = (one) =>
    h(
      "tr",
      h("td", one.job ? jobLink(one.job) : "No known job"),
      h("td", some(one.nodes, NAMED, nodeLink)),
      h("td.number", number(one.gpus)),
      h("td.number", usd(one.usd_per_hour)),
    );
  const lost = `${counted(gpus, "GPU")} worth ${usd(usd_per_hour)} an hour`;
  return [
    h("p.lead", `If ${named(component)} stopped, ${lost} would ${effect === "stops" ? "stop" : "slow down"}.`),
    shares.length > 0 &&
      table(["Job", "Nodes", ">GPUs", ">An hour"], shares.slice(0, MOST_JOBS).map(row), () => shares.map(row)),
  ];
}
