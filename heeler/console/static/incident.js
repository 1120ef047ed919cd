// One incident: what broke, whom it hurts, what each way out costs, and what has happened so far.

import { isAsking, question, retraction } from "./answers.js";
import { all, get, optional, path } from "./api.js";
import { retryButton, silenceButton, stepButtons, unsilenceButton, verdictButtons } from "./controls.js";
import { h } from "./dom.js";
import { options } from "./options.js";
import {
  badge,
  card,
  facts,
  figure,
  gpuLink,
  heading,
  incidentLink,
  incidentTable,
  jobLink,
  nodeLink,
  some,
  standing,
  table,
} from "./parts.js";
import { radius } from "./radius.js";
import { ago, capital, clock, counted, minute, moment, number, part, spaced, usd } from "./words.js";

const MOST_MOMENTS = 5000;
const NAMED = 6;
const WRITING_MS = 600_000;

export async function load({ name, tenant, memory, refresh }) {
  const route = path`v1/incidents/${name}`;
  const incident = await get(route);
  if (tenant) return { incident };
  if (memory.sequence !== incident.sequence) {
    memory.drawing = await get(`${route}/radius`);
    memory.sequence = incident.sequence;
    // A review can take seconds, so the page does not wait for it.
    if (!["open", "merged"].includes(incident.status))
      get(`${route}/review`, {}, WRITING_MS).then(
        (review) => (memory.review = review) && refresh(),
        () => (memory.review = null),
      );
  }
  const [moments, steps, repeats] = await Promise.all([
    all(`${route}/timeline`, "moments", {}, MOST_MOMENTS),
    stepsOf(incident),
    repeatsOf(incident),
  ]);
  return { incident, moments, steps, repeats, drawing: memory.drawing, review: memory.review };
}

/** Where its plan has come to on its first few nodes. */
async function stepsOf({ action_state, decision }) {
  const nodes = ["running", "stuck"].includes(action_state) ? decision.nodes.slice(0, NAMED) : [];
  const found = await Promise.all(nodes.map((node) => optional(get(path`v1/nodes/${node}`))));
  return found.map((node) => node.treatment).filter(Boolean);
}

/** The other incidents of the same fault on the same part. */
async function repeatsOf({ id, cause }) {
  if (!cause.component.node) return [];
  const { summaries } = await get("v1/summaries", { node: cause.component.node, q: cause.kind, order: "newest" });
  const subject = summaries.find((one) => one.id === id)?.subject;
  return summaries.filter((one) => one.id !== id && one.subject === subject);
}

export function view({ incident, moments, steps, repeats, drawing, review }, visit) {
  const { id, cause, decision, merged_into, status } = incident;
  const buttons = h(
    ".buttons.last",
    visit.glance?.quarantined.some((one) => one.id === id) && retryButton(id, visit),
    status === "open" && !incident.danger && silenceButton({ incident: id }, visit),
    !merged_into && verdictButtons(incident, visit),
    !visit.tenant && h("a.button", { href: path`#/incidents/${id}/review` }, "Read the review"),
  );
  const top = [
    heading(cause.title, standing(incident), buttons),
    h(
      "p.subtitle",
      `${part(cause.component)} · ${id}`,
      merged_into && [" · now part of ", incidentLink(merged_into)],
    ),
    incident.as_of &&
      h("p.question", `This is from old files. Its jobs, plan and prices are as of ${minute(incident.as_of)}.`),
    isAsking(incident) && question(incident, visit),
    h(".figures", { "data-key": "figures" }, figures(incident, visit.tenant), review && status !== "open" && finalCost(review)),
  ];
  if (visit.tenant) return [top, card("Plan", h("p.lead", decision.summary))];
  return [
    top,
    h(
      ".columns",
      { "data-key": "columns" },
      h(
        ".stack",
        card(status === "open" ? "Plan" : "Outcome", plan(incident, steps, visit)),
        repeats.length > 0 && card("The same fault on this part", incidentTable(repeats)),
        card("Blast radius", radius(drawing, incident)),
        card("Evidence", evidence(incident.symptoms)),
        incident.unexplained?.length > 0 &&
          card("Errors just before it that no rule explains", nearby(incident.unexplained)),
      ),
      h(".stack", card("Timeline", timeline(moments)), card("Details", details(incident))),
    ),
  ];
}

function finalCost({ actual, sunk, accruing }) {
  const note = `${usd(sunk.total_usd)} of it before the decision`;
  return figure(accruing ? "Cost so far" : "Final cost", usd(actual.total_usd + sunk.total_usd), note);
}

function figures({ status, cause, blast_radius: blast, decision, opened_at, as_of }, tenant) {
  const [chosen] = decision.options;
  const jobs = blast.jobs.length
    ? [blast.jobs.length > 1 ? "jobs " : "job ", some(blast.jobs, 2, jobLink)]
    : "no known job";
  return [
    figure("Blast radius", counted(blast.gpus, "GPU"), [`${counted(blast.node_count, "node")}, `, jobs]),
    !tenant &&
      status === "open" && [
        figure(
          as_of ? "Being lost then" : "Being lost",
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

function plan(incident, steps, visit) {
  const { decision, action_detail, action_state, approval, silences = [], status } = incident;
  const isRejected = status === "open" && action_state === "rejected";
  const rejected = `Nothing is being done, and the fault costs ${usd(decision.waiting_usd_per_hour)} an hour.`;
  const silence = ({ id, by, until, reason }) =>
    h("p.progress", badge("silenced"), `By ${by} until ${minute(until)}: ${reason}`, unsilenceButton(id, visit));
  const step = (one) =>
    h("p.progress", badge(one.state), nodeLink(one.node), `: ${one.detail}`, stepButtons(one, visit));
  return [
    status === "open" && !isAsking(incident) && h("p.lead", isRejected ? rejected : decision.summary),
    isRejected && h("p", `The plan that was rejected: ${decision.summary}`),
    h("p", decision.why),
    approval?.by && h("p", answer(approval)),
    silences.map(silence),
    action_detail &&
      !isAsking(incident) &&
      h("p.progress", { "data-key": "progress" }, standing(incident)[0], action_detail, retraction(incident, visit)),
    steps.filter((one) => one.state !== "running").map(step),
    status === "open" && [options(incident, visit), assumptions(decision.assumptions)],
  ];
}

function answer({ answer, by, via, answered_at, note }) {
  return `${capital(answer)} by ${by}, through ${via}, at ${minute(answered_at)}${note ? `: “${note}”` : "."}`;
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
      h("td.what", h("b", capital(spaced(one.fault))), " ", h("code", one.text)),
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
    ["Serial", location?.serial && gpuLink(location.serial)],
    ["UUID", location?.uuid && gpuLink(location.uuid)],
    [
      "Cohort",
      cohort && `${versions.join(", ")}: ${number(cohort.affected)} of ${counted(cohort.members, "node")}`,
    ],
    ["Cordons", some(decision.nodes, NAMED, nodeLink)],
    ["Spares", some(decision.spares, NAMED, nodeLink)],
    ["Jobs", some(blast.jobs, NAMED, jobLink)],
    ["Tenants", some(blast.tenants, NAMED, (share) => share.tenant)],
    ["Plan", action && [`revision ${revision}`, action !== id && [", shared with ", incidentLink(action)]]],
  ]);
}
