// What would run at this moment in another mode, or with other settings. Nothing changes.

import { get, optional, postText, query, Refused } from "./api.js";
import { h } from "./dom.js";
import { card, heading, incidentLink, jobLink, queryForm, refusal, table } from "./parts.js";
import { clock, counted, usd } from "./words.js";

const MODES = { auto: "Auto", approve: "Approve", observe: "Observe" };
const OUTCOMES = { runs: "Would run unasked", asks: "Would ask first", waits: "Would wait" };
const TRYING_MS = 120_000;

export async function load({ parameters: { mode = "auto" }, memory }) {
  memory.asked ??= optional(
    memory.settings
      ? postText(`v1/preview${query({ mode })}`, memory.settings, TRYING_MS)
      : get("v1/preview", { mode }, TRYING_MS),
  ).catch((error) => {
    memory.asked = null;
    throw error;
  });
  return memory.asked;
}

export function view(preview, visit) {
  const mode = { name: "mode", label: "Mode", options: MODES, value: visit.parameters.mode ?? "auto" };
  return [
    heading("Preview", queryForm("preview", [mode], "Show")),
    preview instanceof Refused ? card("It cannot be tried", refusal(preview)) : plans(preview),
    visit.mayAnswer && card("Try other settings", settingsForm(visit)),
  ];
}

function plans({ at, mode, plans }) {
  const of = (outcome) => plans.filter((one) => one.outcome === outcome);
  const jobs = new Set(of("runs").flatMap((one) => one.interrupts.map(({ job }) => job)));
  const interrupted = ({ job, tenant, gpus, lost }, place) => [
    place > 0 && "; ",
    jobLink(job),
    tenant && ` of ${tenant}`,
    `, ${counted(gpus, "GPU")}`,
    lost && h("b.bad", ", which nothing would restart"),
  ];
  const row = (one) =>
    h(
      "tr",
      h("td.what", incidentLink(one.incident, one.title)),
      h("td.plan", `${one.summary} ${one.detail}`),
      h("td", one.interrupts.map(interrupted)),
      h("td.number", usd(one.usd)),
    );
  const sum = `${counted(of("runs").length, "plan")} would run, and interrupt ${counted(jobs.size, "job")}`;
  return [
    h("p.lead", { "data-key": "sum" }, `In ${mode} mode at ${clock(at)} UTC, ${sum}.`),
    Object.entries(OUTCOMES).map(
      ([outcome, title]) =>
        of(outcome).length > 0 && card(title, table(["Incident", "Plan", "Interrupts", ">The plan's own cost"], of(outcome).map(row))),
    ),
  ];
}

function settingsForm({ memory, refresh }) {
  function onsubmit(event) {
    event.preventDefault();
    Object.assign(memory, { settings: event.target.elements.settings.value, asked: null });
    refresh();
  }
  return h(
    "form.stack",
    { onsubmit },
    h("label", "A whole heeler.toml, in place of the service's", h("textarea", { name: "settings", rows: 8, spellcheck: "false" })),
    h(".buttons", h("button", "Try them")),
  );
}
