// The buttons that give the service a command. Each is shown only to those who may use it.

import { path } from "./api.js";
import { commandButton, NOTE } from "./dialog.js";
import { h } from "./dom.js";
import { nodeLink } from "./parts.js";
import { part, spaced } from "./words.js";

const REASON = { name: "note", label: "The reason", required: true, maxlength: 1000 };
const STOPS = { both: "Notices and actions", notices: "Notices alone", actions: "Actions alone" };
const ENDED_BY_HAND = ["repair", "stand_by", "replace"];
const DETAILS = {
  ticket: "Ticket",
  part: "Part",
  old_serial: "Its serial number",
  new_serial: "The new part's serial number",
  vendor_state: "The vendor's state",
};
const UNTIL = [
  { name: "lasts", label: "For, such as 2h or 3d", value: "8h" },
  { name: "end", label: "Or until (UTC)", type: "datetime-local" },
];
const PLACES = [
  { name: "nodes", label: "Nodes, such as gpu[001-004]" },
  { name: "rack", label: "Rack" },
  { name: "pool", label: "Pool" },
];

const forOperators = (label, command, visit) => visit.mayAnswer && commandButton(label, command, visit);
const forTechnicians = (label, command, visit) => visit.mayRepair && commandButton(label, command, visit);
const silencesLink = () => h("a", { href: "#/silences" }, "See the silences");

export function pauseButton(isPaused, visit) {
  const command = isPaused
    ? { title: "Resume?", lead: "Every open incident is decided afresh.", route: "v1/resume" }
    : { title: "Pause Heeler?", lead: "No step begins until someone resumes.", route: "v1/pause" };
  return forOperators(isPaused ? "Resume" : "Pause", command, visit);
}

function timed({ start, end, lasts, ...others }) {
  return { ...others, ...(start && { start: `${start}Z` }), ...(end ? { end: `${end}Z` } : { lasts }) };
}

/** `about` is an incident's id or a node, as the service takes them. With neither, the person gives matchers. */
export function silenceButton(about, visit) {
  const matchers = [...PLACES, { name: "fault", label: "Fault, such as gpu_off_bus" }, { name: "job", label: "Job" }];
  const command = {
    title: about ? `Silence ${about.incident ?? about.nodes}?` : "A new silence",
    lead: "Findings are still recorded, and are decided afresh when it ends.",
    fields: [REASON, ...(about ? [] : matchers), ...UNTIL, { name: "stops", label: "It stops", options: STOPS }],
    verb: "Silence",
    route: "v1/silences",
    body: (values) => ({ ...timed(values), ...about }),
    link: silencesLink(),
  };
  return forOperators(about ? "Silence" : "New silence", command, visit);
}

export function maintenanceButton(node, visit) {
  const start = { name: "start", label: "From (UTC; by default, now)", type: "datetime-local" };
  const command = {
    title: node ? `Plan maintenance on ${node}?` : "Plan maintenance",
    lead: "Slurm reserves the nodes, and their faults in the window count against no part.",
    fields: [REASON, ...(node ? [] : PLACES), start, ...UNTIL],
    route: "v1/silences",
    body: (values) => ({ ...timed(values), maintenance: true, ...(node && { nodes: node }) }),
    link: silencesLink(),
  };
  return forOperators("Plan maintenance", command, visit);
}

export function unsilenceButton(id, visit) {
  const command = {
    title: "End this silence?",
    lead: "What it covered is decided afresh.",
    route: path`v1/silences/${id}/end`,
  };
  return forOperators("End", command, visit);
}

export function verdictButtons({ id, cause, status }, visit) {
  const about = [["Incident", `${part(cause.component)}: ${cause.title}`]];
  const dismiss = {
    title: "Dismiss this incident?",
    lead: "Heeler was wrong. Its plan stops, and it counts against no part.",
    about,
    route: path`v1/incidents/${id}/dismiss`,
  };
  const right = {
    title: "Was Heeler right about the cause?",
    about,
    route: path`v1/incidents/${id}/verdict`,
    body: (values) => ({ ...values, right: true }),
  };
  return [
    status !== "dismissed" && forOperators("Dismiss", dismiss, visit),
    status !== "open" && forOperators("Mark as right", right, visit),
  ];
}

/** `name` is a node, or a quarantined incident. */
export function retryButton(name, visit) {
  return forOperators("Retry", { title: `Try again on ${name}?`, route: path`v1/nodes/${name}/retry` }, visit);
}

export function doneButton(node, lead, visit) {
  return forOperators("Done", { title: `Is it done on ${node}?`, lead, route: path`v1/nodes/${node}/done` }, visit);
}

/** For a step that waits for a person. */
export function stepButtons({ node, state, step }, visit) {
  const isWaiting = state === "waiting" && ENDED_BY_HAND.includes(step);
  const lead = `The step “${spaced(step ?? "")}” counts as done, and the plan goes on.`;
  return [
    state === "stuck" && retryButton(node, visit),
    (state === "stuck" || isWaiting) && doneButton(node, lead, visit),
  ];
}

export function nodeButtons({ name, repair }, visit) {
  const body = (values) => ({ ...values, nodes: name });
  const urgency = { name: "when", label: "Its work leaves", options: { later: "When that costs least", now: "At once" } };
  const order = {
    title: `Send ${name} for repair?`,
    fields: [{ ...REASON, label: "What is wrong" }, urgency],
    route: path`v1/nodes/${name}/repair`,
    body: ({ note, when }) => ({ note, now: when === "now" }),
    link: h("a", { href: "#/repairs" }, "See the repairs"),
  };
  const validate = { title: `Validate ${name}?`, lead: "It is cordoned, and tested once it is empty." };
  const remove = { title: `Has ${name} left the cluster?`, lead: "Its incidents close, and it stops counting." };
  return [
    silenceButton({ nodes: name }, visit),
    maintenanceButton(name, visit),
    !repair && forOperators("Open a repair", order, visit),
    forOperators("Validate", { ...validate, route: "v1/validations", body }, visit),
    forOperators("Remove", { ...remove, route: "v1/removals", body }, visit),
  ];
}

export function repairButtons(repair, visit) {
  const { node, state } = repair;
  const details = {
    title: `The repair of ${node}`,
    fields: Object.entries(DETAILS).map(([name, label]) => ({ name, label, value: repair[name], maxlength: 253 })),
    verb: "Save",
    route: path`v1/nodes/${node}/repair/details`,
  };
  const done = {
    title: `Is the repair of ${node} done?`,
    lead: "The node is validated before it goes back.",
    fields: [NOTE],
    route: path`v1/nodes/${node}/repair/done`,
    link: visit.isStaff && nodeLink(node),
  };
  return [
    forTechnicians("Details", details, visit),
    ["planned", "in_repair"].includes(state) && forTechnicians("Done", done, visit),
  ];
}
