// Silences and maintenance windows.

import { get } from "./api.js";
import { maintenanceButton, silenceButton, unsilenceButton } from "./controls.js";
import { h } from "./dom.js";
import { card, empty, heading, table } from "./parts.js";
import { minute } from "./words.js";

const MATCHERS = ["nodes", "rack", "pool", "fault", "job"];
const STOPS = { both: "Notices and actions", notices: "Notices", actions: "Actions" };

const hasEnded = (silence) => new Date(silence.end) <= Date.now();

export const load = () => get("v1/silences");

export function view({ silences }, visit) {
  const [holding, ended] = [false, true].map((wanted) => silences.filter((one) => hasEnded(one) === wanted));
  return [
    heading("Silences", h(".buttons.last", silenceButton(null, visit), maintenanceButton(null, visit))),
    card("Now and to come", holding.length ? silenceTable(holding, visit) : empty("None.")),
    ended.length > 0 && card("Ended lately", silenceTable(ended, visit)),
  ];
}

export function silenceTable(silences, visit) {
  const covers = (one) => MATCHERS.filter((name) => one[name]).map((name) => `${name} ${one[name]}`);
  const row = (one) =>
    h(
      "tr",
      { "data-key": one.id },
      h("td.what", h("b", covers(one).join(", ")), " ", h("span.note", `${one.by}: ${one.note}`)),
      h("td", one.maintenance ? "All, for maintenance" : STOPS[one.stops]),
      h("td", minute(one.start ?? one.time)),
      h("td", minute(one.end)),
      h("td", !hasEnded(one) && h(".buttons", unsilenceButton(one.id, visit))),
    );
  return table(["Covers", "Stops", "From", "Until", ""], silences.map(row));
}
