// For the next person on call: what needs a person now, and what has happened since a given time.

import { get } from "./api.js";
import { h } from "./dom.js";
import { card, empty, heading, incidentLink, incidentTable, queryForm, table } from "./parts.js";
import { repairTable } from "./repairs.js";
import { silenceTable } from "./silences.js";
import { minute } from "./words.js";

const MOST = 100; // that the service gives of each list

export const load = ({ parameters: { since } }) => get("v1/handover", { since: since && `${since}Z` });

export function view({ since, needing_people, repairs, silences, opened, closed, commands }, visit) {
  const from = { name: "since", label: "Since (UTC)", type: "datetime-local", value: visit.parameters.since };
  const incidents = (title, some, nothing) =>
    card(
      title,
      some.length ? incidentTable(some) : empty(nothing),
      some.length >= MOST && h("p.note", `These are the first ${MOST}.`),
    );
  return [
    heading("Handover", h("span.note", `Since ${minute(since)}`), queryForm("handover", [from], "Show")),
    incidents("Plans that need a person now", needing_people, "None."),
    repairs.length > 0 && card("Repairs that wait for a technician", repairTable(repairs, visit)),
    silences.length > 0 && card("Silences", silenceTable(silences, visit)),
    incidents("Opened", opened, "No incident has opened."),
    incidents("Closed", closed, "No incident has closed."),
    card("What people did", commands.length ? commandTable(commands) : empty("Nothing.")),
  ];
}

function commandTable(commands) {
  const row = ({ time, by, via, text, note, incident }) =>
    h(
      "tr",
      h("td.what", h("span", text), " ", h("span.note", note)),
      h("td", `${by}, through ${via}`),
      h("td", incident?.startsWith("inc-") && incidentLink(incident)),
      h("td.number", minute(time)),
    );
  return table(["What", "Who", "Incident", ">When"], commands.map(row));
}
