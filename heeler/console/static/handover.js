// For the next person on call: what needs a person now, and what has happened since a given time.

import { get } from "./api.js";
import { h } from "./dom.js";
import { card, empty, heading, incidentLink, incidentTable, queryForm, table } from "./parts.js";
import { repairTable } from "./repairs.js";
import { silenceTable } from "./silences.js";
import { minute } from "./words.js";

const SHOWN = 100; // of each list
const EVERY = 100_000; // the most that the service gives

export const load = ({ parameters: { since } }) => get("v1/handover", { since: since && `${since}Z`, limit: SHOWN });

export function view(handover, visit) {
  const { since, repairs, silences, commands } = handover;
  const from = { name: "since", label: "Since (UTC)", type: "datetime-local", value: visit.parameters.since };
  const everyOf = (list) => async () => (await get("v1/handover", { since, limit: EVERY }))[list];
  const cutShort = (list) => handover[list].length >= SHOWN && h("p.note", `These are the first ${SHOWN}. The CSV has all.`);
  const incidents = (title, list, nothing) =>
    card(
      title,
      handover[list].length ? incidentTable(handover[list], { every: everyOf(list) }) : empty(nothing),
      cutShort(list),
    );
  return [
    heading("Handover", h("span.note", `Since ${minute(since)}`), queryForm("handover", [from], "Show")),
    incidents("Plans that need a person now", "needing_people", "None."),
    repairs.length > 0 && card("Repairs that wait for a technician", repairTable(repairs, visit)),
    silences.length > 0 && card("Silences", silenceTable(silences, visit)),
    incidents("Opened", "opened", "No incident has opened."),
    incidents("Closed", "closed", "No incident has closed."),
    card(
      "What people did",
      commands.length ? commandTable(commands, everyOf("commands")) : empty("Nothing."),
      cutShort("commands"),
    ),
  ];
}

function commandTable(commands, every) {
  const row = ({ time, by, via, text, note, incident }) =>
    h(
      "tr",
      h("td.what", h("span", text), " ", h("span.note", note)),
      h("td", `${by}, through ${via}`),
      h("td", incident?.startsWith("inc-") && incidentLink(incident)),
      h("td.number", minute(time)),
    );
  return table(["What", "Who", "Incident", ">When"], commands.map(row), async () => (await every()).map(row));
}
