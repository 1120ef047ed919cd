// What Heeler saw and could not explain, what it cannot see, and what it could not read.

import { all, get, optional, path, query, Refused } from "./api.js";
import { commandButton } from "./dialog.js";
import { h } from "./dom.js";
import { card, empty, heading, incidentLink, nodeLink, refusal, since, some, table } from "./parts.js";
import { number } from "./words.js";

const MOST = 50;
const NAMED = 3;

export async function load({ parameters: { line, log, from } }) {
  const [unknowns, letters, draft] = await Promise.all([
    get("v1/unexplained"),
    get("v1/dead-letters", { limit: MOST, from }),
    line && optional(get("v1/rules/draft", { line, log })),
  ]);
  return { ...unknowns, letters, draft };
}

export function view({ unexplained, blind_spots, letters, draft }, visit) {
  const spot = ({ source, nodes, text }) => h("tr", h("td.what", text), h("td.number", source), h("td.number", number(nodes)));
  return [
    heading("Unexplained"),
    draft && card("A rule for this line", draft instanceof Refused ? refusal(draft) : rule(draft.toml)),
    card("Errors that no rule explains", unexplained.length ? templateTable(unexplained) : empty("None this week.")),
    card(
      "Blind spots",
      blind_spots.length ? table(["What Heeler cannot see", ">Source", ">Nodes"], blind_spots.map(spot)) : empty("None."),
    ),
    letters.dead_letters.length > 0 &&
      card(
        "Input that could not be used",
        deadLetters(letters.dead_letters, visit),
        letters.next !== null && h("p.more", h("a", { href: `#/unexplained?from=${letters.next}` }, "Newer →")),
      ),
  ];
}

function rule(toml) {
  return [
    h("p", "Add this to heeler.toml, say what the fault means, and send the service SIGHUP."),
    h("pre.draft", toml),
    h("p.more", h("a", { href: "#/preview" }, "Preview the new settings →")),
  ];
}

export function templateTable(templates) {
  const row = ({ sample, log, count, nodes, node_count, like_nodes, last, incident }) =>
    h(
      "tr",
      h("td.what", h("code", sample), " ", incident && h("span.note", "Just before ", incidentLink(incident))),
      h("td", some(nodes, NAMED, nodeLink)),
      h("td.number", `${number(node_count)} of ${number(like_nodes)}`),
      h("td.number", number(count)),
      h("td.number", since(last)),
      h("td", h(".buttons", h("a.button", { href: `#/unexplained${query({ line: sample, log })}` }, "Draft a rule"))),
    );
  const headings = ["A sample line", "Lately on", ">Like nodes", ">Times", ">Last", ""];
  return table(headings, templates.slice(0, MOST).map(row), () => templates.map(row));
}

function deadLetters(letters, visit) {
  const retry = (id) => ({ title: "Send it through again?", fields: [], route: path`v1/dead-letters/${id}/retry` });
  const row = ({ id, origin, reason, time }) =>
    h(
      "tr",
      h("td.what", h("span", reason), " ", h("span.note", origin)),
      h("td.number", since(time)),
      h("td", visit.mayAnswer && h(".buttons", commandButton("Retry", retry(id), visit))),
    );
  const everyRow = async () => (await all("v1/dead-letters", "dead_letters")).map(row);
  return table(["Why, and where it came from", ">When", ""], letters.map(row), everyRow);
}
