// The plans that wait for an answer, the dearest to leave waiting first.

import { question } from "./answers.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { options } from "./options.js";
import { card, empty, everyIncident, heading, incidentLink, incidentTable } from "./parts.js";
import { counted, part, usd } from "./words.js";

const MOST = 100;

export async function load() {
  const [asking, paused] = await Promise.all([
    get("v1/incidents", { asking: true, limit: MOST }),
    get("v1/summaries", { state: "paused", limit: MOST }),
  ]);
  return { ...asking, paused: paused.summaries };
}

export function view({ incidents, next, paused }, visit) {
  const hourly = ([first]) => first.decision.waiting_usd_per_hour;
  const plans = [...Map.groupBy(incidents, (one) => one.action).values()].sort(
    (a, b) => hourly(b) - hourly(a),
  );
  const total = plans.reduce((sum, plan) => sum + hourly(plan), 0);
  const observing =
    visit.glance.standing?.mode === "observe" ? " In observe mode, plans are published and never run." : "";
  return [
    heading(
      "Approvals",
      plans.length > 0 &&
        h("span.note", `${counted(plans.length, "plan")}, costing ${usd(total)} an hour to leave waiting`),
    ),
    plans.map((plan) => entry(plan, visit)),
    paused.length > 0 &&
      card(
        "Paused",
        h("p.note", "These plans are decided afresh when Heeler resumes."),
        incidentTable(paused, { every: everyIncident({ state: "paused" }) }),
      ),
    plans.length + paused.length === 0 &&
      h("section.card", empty(`No plan is waiting for an answer.${observing}`)),
    next !== null &&
      h(
        "p.note",
        `These are the plans of the ${MOST} oldest incidents that ask. More will show as they are answered.`,
      ),
  ];
}

function entry(sharing, visit) {
  const [first] = sharing;
  const title = ({ id, cause, blast_radius }) =>
    h(
      "h2",
      incidentLink(id, cause.title),
      h("span.note", `${part(cause.component)} · ${counted(blast_radius.gpus, "GPU")}`),
    );
  return h(
    "section.card.approval",
    { "data-key": first.action, "data-row": true },
    sharing.map(title),
    question(first, visit),
    options(first, visit),
  );
}
