// One incident: what broke, whom it hurts, what each way out costs, and what has happened so far.

import { ask, isAsking, question } from "./answers.js";
import { all, get, path } from "./api.js";
import { h } from "./dom.js";
import { options } from "./options.js";
import { card, facts, figure, heading, incidentLink, nodeLink, some, standing, table } from "./parts.js";
import { radius } from "./radius.js";
import { ago, capital, clock, counted, moment, number, part, spaced, usd } from "./words.js";

const MOST_MOMENTS = 5000;
const NAMED = 6;

export async function load({ name, tenant, memory }) {
  const route = path`v1/incidents/${name}`;
  const incident = await get(route);
  if (!tenant && memory.sequence !== incident.sequence) {
    const timeline = all(`${route}/timeline`, "moments", {}, MOST_MOMENTS);
    [memory.moments, memory.drawing] = await Promise.all([timeline, get(`${route}/radius`)]);
    memory.sequence = incident.sequence;
  }
  return { incident, moments: memory.moments, drawing: memory.drawing };
}

export function view({ incident, moments, drawing }, visit) {
  const { id, cause, decision, merged_into } = incident;
  const review =
    !visit.tenant && h("a.button.last", { href: path`#/incidents/${id}/review` }, "Read the review");
  const top = [
    heading(cause.title, standing(incident), review),
    h(
      "p.subtitle",
      `${part(cause.component)} · ${id}`,
      merged_into && [" · now part of ", incidentLink(merged_into)],
    ),
    isAsking(incident) && question(incident, visit),
    h(".figures", { "data-key": "figures" }, figures(incident, visit.tenant)),
  ];
  if (visit.tenant) return [top, card("Plan", h("p.lead", decision.summary))];
  return [
    top,
    h(
      ".columns",
      { "data-key": "columns" },
      h(
        ".stack",
        card(incident.status === "open" ? "Plan" : "Outcome", plan(incident, visit)),
        card("Blast radius", radius(drawing, incident)),
        card("Evidence", evidence(incident.symptoms)),
        incident.unexplained?.length > 0 &&
          card("Errors just before it that no rule explains", nearby(incident.unexplained)),
      ),
      h(".stack", card("Timeline", timeline(moments)), card("Details", details(incident))),
    ),
  ];
}

function figures({ status, cause, blast_radius: blast, decision, opened_at }, tenant) {
  const [chosen] = decision.options;
  const jobs = blast.jobs.length
    ? [blast.jobs.length > 1 ? "jobs " : "job ", some(blast.jobs, 2)]
    : "no known job";
  return [
    figure("Blast radius", counted(blast.gpus, "GPU"), [`${counted(blast.node_count, "node")}, `, jobs]),
    !tenant &&
      status === "open" && [
        figure(
          "Being lost",
          [usd(decision.waiting_usd_per_hour), " ", h("small", "an hour")],
          "until it is dealt with",
          { tone: decision.waiting_usd_per_hour > 0 && "bad" },
        ),
        figure("With this plan", usd(chosen.total_usd), `of which the plan causes ${usd(chosen.own_usd)}`),
      ],
    figure("Origin", capital(cause.origin), `${Math.round(cause.confidence * 100)}% sure`),
    figure("Opened", ago(opened_at), moment(opened_at)),
  ];
}

function plan(incident, visit) {
  const { decision, action_detail, action_state, status } = incident;
  const retract =
    visit.mayAnswer &&
    action_state === "rejected" &&
    h("button", { onclick: () => ask(incident, true, visit) }, "Approve after all");
  return [
    status === "open" && !isAsking(incident) && h("p.lead", decision.summary),
    h("p", decision.why),
    action_detail &&
      !isAsking(incident) &&
      h("p.progress", { "data-key": "progress" }, standing(incident), action_detail, retract),
    status === "open" && [options(incident, visit), assumptions(decision.assumptions)],
  ];
}

function assumptions(made) {
  const list = h(
    "ul",
    made.map((text) => h("li", text)),
  );
  return (
    made.length > 0 &&
    h("details", { "data-key": "assumptions" }, h("summary", counted(made.length, "assumption")), list)
  );
}

function timeline(moments) {
  const ordered = moments.toSorted((one, other) => new Date(one.time) - new Date(other.time));
  const entry = ({ time, kind, text, detail }, place) => {
    const day = time.slice(0, 10);
    return [
      day !== ordered[place - 1]?.time.slice(0, 10) && h("li.day", `${day}, UTC`),
      h(
        "li",
        { class: `about-${kind}` },
        h("time", { datetime: time }, clock(time)),
        h("div", h("b", text), kind !== "symptom" && h("span.note", detail)),
      ),
    ];
  };
  return h("ol.timeline", ordered.map(entry));
}

function evidence(symptoms) {
  const row = (one) =>
    h(
      "tr",
      h("td.what", h("b", capital(spaced(one.fault))), h("code", one.text)),
      h("td", one.sources.join(", ")),
      h("td.number", number(one.count)),
      h("td.number", one.nodes > 0 && number(one.nodes)),
    );
  return table(["Symptom, and its first line", "Seen by", ">Times", ">Nodes"], symptoms.map(row));
}

function nearby(lines) {
  const row = ({ sample, node, time }) =>
    h("tr", h("td.what", h("code", sample)), h("td", nodeLink(node)), h("td.number", clock(time)));
  return table(["Line", "Node", ">UTC"], lines.map(row));
}

function details({ cause, location, cohort, decision, blast_radius: blast, action, id, revision }) {
  const versions = Object.entries(cohort?.versions ?? {}).map((pair) => pair.join(" "));
  return facts([
    ["Node", cause.component.node && nodeLink(cause.component.node)],
    ["Rack", location?.rack],
    ["Slot", location?.slot],
    ["Serial", location?.serial],
    ["UUID", location?.uuid],
    [
      "Cohort",
      cohort && `${versions.join(", ")}: ${number(cohort.affected)} of ${counted(cohort.members, "node")}`,
    ],
    ["Cordons", some(decision.nodes, NAMED, nodeLink)],
    ["Spares", some(decision.spares, NAMED, nodeLink)],
    ["Jobs", some(blast.jobs, NAMED)],
    ["Tenants", some(blast.tenants, NAMED, (share) => share.tenant)],
    ["Plan", action && [`revision ${revision}`, action !== id && [", shared with ", incidentLink(action)]]],
  ]);
}
