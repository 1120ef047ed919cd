// Approving and rejecting. The dialog holds the revision that was read, so a plan that changes behind it is refused.

import { Lost, path, post } from "./api.js";
import { h, patch } from "./dom.js";
import { facts, since } from "./parts.js";
import { capital, option as named, part, usd } from "./words.js";

const NEWS_MS = 6000;
let fading;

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

export function ask(incident, approve, { refresh }, instead) {
  const verb = approve ? "approve" : "reject";
  const option = instead ?? incident.decision.options[0];
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-"); // so that sending it again does nothing more
  const rejection = approve && incident.approval?.answer === "rejected" && incident.approval;
  const problem = h("p.problem", { role: "alert" });

  async function onsubmit(event) {
    event.preventDefault();
    const { note, confirm } = event.target.elements;
    const choice = instead && { when: instead.when, remedy: instead.remedy };
    confirm.disabled = true;
    try {
      const heard = await post(path`v1/incidents/${incident.id}/${verb}`, {
        id,
        revision: incident.revision,
        note: note.value,
        ...choice,
        ...(rejection && { override: true }),
      });
      if (heard.accepted === false) return patch(problem, heard.text);
      dialog.close();
      announce(heard.text);
    } catch (error) {
      patch(
        problem,
        `${capital(error.message)}.${error instanceof Lost ? " It is safe to send this again." : ""}`,
      );
      confirm.disabled = false;
    } finally {
      refresh();
    }
  }

  const dialog = h(
    "dialog",
    { onclose: () => dialog.remove(), "aria-labelledby": "asking" },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "asking" }, `${capital(verb)} ${instead ? "another option" : "this plan"}?`),
      h("p.lead", instead ? `${named(instead)}.` : incident.decision.summary),
      facts([
        ["Incident", `${part(incident.cause.component)}: ${incident.cause.title}`],
        ["Cost", `${usd(option.total_usd)}, of which the plan causes ${usd(option.own_usd)}`],
        ["Revision", String(incident.revision)],
        ["Rejected by", rejection && [rejection.by, rejection.note].filter(Boolean).join(": ")],
      ]),
      h(
        "label",
        "A note for the audit trail (optional)",
        h("input", { name: "note", maxlength: 1000, autocomplete: "off" }),
      ),
      problem,
      h(
        ".buttons",
        h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
        h("button.primary", { name: "confirm" }, rejection ? "Override and approve" : capital(verb)),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

function announce(text) {
  const news = document.getElementById("news");
  patch(news, h("p", text));
  clearTimeout(fading);
  fading = setTimeout(() => patch(news, null), NEWS_MS);
}
