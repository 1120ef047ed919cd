// What several pages show.

import { path } from "./api.js";
import { h } from "./dom.js";
import { ago, capital, moment, number, spaced, usd } from "./words.js";

const TONES = {
  awaiting_approval: "ask",
  held: "ask",
  stuck: "bad",
  failed: "bad",
  open: "bad",
  ready: "busy",
  running: "busy",
  done: "good",
  resolved: "good",
  cured: "good",
};

export const incidentLink = (id, ...label) =>
  h("a", { href: path`#/incidents/${id}` }, label.length ? label : id);
export const nodeLink = (name) => h("a", { href: path`#/nodes/${name}` }, name);
export const badge = (state) => h("span.badge", { class: TONES[state] }, capital(spaced(state)));
export const since = (time) => h("time", { datetime: time, title: moment(time) }, ago(time));
export const empty = (text) => h("p.empty", text);
export const refusal = (error) => empty(`${capital(error.message)}.`);

/** What has become of an incident's plan, or else of the incident. */
export const standing = ({ status, action_state }) =>
  badge(status === "open" ? (action_state ?? status) : status);

export function heading(title, ...beside) {
  return h(".heading", h("h1", title), beside);
}

export function card(title, ...children) {
  return h("section.card", { "data-key": title }, h("h2", title), children);
}

export function figure(label, value, note, { href, tone } = {}) {
  const parts = [h("span.label", label), h("strong", value), h("span.note", note)];
  return h(href ? "a.figure" : ".figure", { href, class: tone }, parts);
}

/** Pairs of a term and its value. A pair with no value is left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value && value.length !== 0);
  return h(
    "dl.facts",
    known.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
}

export function some(items, most, show = (item) => item) {
  const more = items.length > most && ` and ${number(items.length - most)} more`;
  return items.length
    ? [items.slice(0, most).map((item, place) => [place > 0 && ", ", show(item)]), more]
    : [];
}

/** A heading that starts with `>` is that of a column of numbers. */
export function table(headings, rows) {
  const head = headings.map((text) =>
    h("th", { scope: "col", class: text[0] === ">" && "number" }, text.replace(/^>/, "")),
  );
  return h(".scroller", h("table", h("thead", h("tr", head)), h("tbody", rows)));
}

export function incidentTable(summaries, { prices = true } = {}) {
  const row = (one) =>
    h(
      "tr",
      { "data-key": one.id, "data-row": true },
      h("td.what", incidentLink(one.id, one.title), h("span.note", one.subject)),
      h("td", standing(one)),
      h("td.plan", one.status === "open" && one.plan),
      h("td.number", number(one.gpus)),
      prices && h("td.number", one.usd_per_hour ? usd(one.usd_per_hour) : ""),
      h("td.number", since(one.opened_at)),
    );
  return table(
    ["Incident", "State", "Plan", ">GPUs", ...(prices ? [">An hour"] : []), ">Opened"],
    summaries.map(row),
  );
}

export function legend(entries) {
  const entry = ([kind, label, count]) =>
    h("li", h("span.cell", { class: kind }), label, count != null && h("b", number(count)));
  return h("ul.legend", entries.map(entry));
}
