// Approving and rejecting. The dialog holds the revision that was read, so a plan that changes behind it is refused.

import { path } from "./api.js";
import { confirm } from "./dialog.js";
import { h } from "./dom.js";
import { incidentLink, since } from "./parts.js";
import { capital, meaning, option as named, part, usd } from "./words.js";

export const isAsking = ({ action, approval }) => Boolean(action && approval && !approval.answer);

export function question(incident, visit) {
  const { approval, decision } = incident;
  return h(
    ".question",
    { "data-key": "question" },
    h(
      "div",
      h("p.lead", decision.summary),
      h("p", approval.reason),
      h(
        "p.note",
        "Asked ",
        since(approval.asked_at),
        `. Waiting costs ${usd(decision.waiting_usd_per_hour)} an hour. `,
        approval.overdue && h("b.bad", "Overdue."),
      ),
    ),
    visit.mayAnswer
      ? h(
          ".buttons",
          h("button", { onclick: () => ask(incident, false, visit) }, "Reject"),
          h("button.primary", { onclick: () => ask(incident, true, visit) }, "Approve"),
        )
      : h("p.note", visit.session.anonymous ? "Sign in to answer." : "An operator must answer."),
  );
}

/** The control with which a person takes an answer back. */
export function retraction(incident, visit) {
  const { action_state, approval, status } = incident;
  if (!visit.mayAnswer || status !== "open") return null;
  if (action_state === "rejected")
    return h("button", { onclick: () => ask(incident, true, visit) }, "Approve after all");
  return (
    approval?.answer === "approved" &&
    ["ready", "running", "held"].includes(action_state) &&
    h("button", { onclick: () => ask(incident, false, visit) }, "Withdraw approval")
  );
}

export function ask(incident, approve, visit, instead) {
  const { id, cause, decision, approval, revision } = incident;
  const verb = approve ? "approve" : "reject";
  const option = instead ?? decision.options[0];
  const rejection = approve && approval?.answer === "rejected" && approval;
  const choice = instead && { when: instead.when, remedy: instead.remedy };
  const hourly = usd(decision.waiting_usd_per_hour);
  confirm(
    {
      title: `${capital(verb)} ${instead ? "another option" : "this plan"}?`,
      lead: approve
        ? (instead && `${named(instead)}.`) || decision.summary
        : `The fault then stays, and goes on costing ${hourly} an hour.`,
      about: [
        ["Incident", `${part(cause.component)}: ${cause.title}`],
        approve ? ["Effect", meaning(option)] : ["Will not run", decision.summary],
        ["Cost", approve && `${usd(option.total_usd)}, of which the plan causes ${usd(option.own_usd)}`],
        ["Revision", String(revision)],
        ["Rejected by", rejection && [rejection.by, rejection.note].filter(Boolean).join(": ")],
      ],
      verb: rejection ? "Override and approve" : capital(verb),
      route: path`v1/incidents/${id}/${verb}`,
      body: (values) => ({ ...values, revision, ...choice, ...(rejection && { override: true }) }),
      link: incidentLink(id, approve ? "Follow the plan" : "See the incident"),
    },
    visit,
  );
}
