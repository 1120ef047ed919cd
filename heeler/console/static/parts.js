// What several pages show.

import { all, path, query } from "./api.js";
import { h } from "./dom.js";
import { csvButton } from "./downloads.js";
import { ago, capital, minute, moment, number, spaced, usd } from "./words.js";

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
  paused: "ask",
  in_repair: "ask",
  draining: "busy",
  validating: "busy",
  returned: "good",
  crashed: "bad",
  hung: "bad",
  slow: "ask",
  completed: "good",
};

export const incidentLink = (id, ...label) =>
  h("a", { href: path`#/incidents/${id}` }, label.length ? label : id);
export const nodeLink = (name) => h("a", { href: path`#/nodes/${name}` }, name);
export const jobLink = (id) => h("a", { href: path`#/jobs/${id}` }, id);
export const gpuLink = (name) => h("a", { href: path`#/gpus/${name}` }, name);
export const badge = (state) => h("span.badge", { class: TONES[state] }, capital(spaced(state)));
export const since = (time) => h("time", { datetime: time, title: moment(time) }, ago(time));
export const empty = (text) => h("p.empty", text);
export const refusal = (error) => empty(`${capital(error.message)}.`);

/** What has become of an incident's plan, or else of the incident. */
export const standing = ({ status, action_state, silenced, silences }) => [
  badge(status === "open" ? (action_state ?? status) : status),
  (silenced || silences?.length > 0) && [" ", badge("silenced")],
];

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

/**
 * A heading that starts with `>` is that of a column of numbers, and an empty one that of a column of buttons.
 * Where `rows` are only some, `everyRow` gives them all, for the CSV.
 */
export function table(headings, rows, everyRow) {
  const head = headings.map((text) =>
    h("th", { scope: "col", class: text[0] === ">" && "number" }, text.replace(/^>/, "")),
  );
  for (const row of rows) {
    [...row.cells].forEach((cell, place) => (cell.dataset.label = head[place].textContent)); // for a phone
  }
  return h(".table", h(".scroller", h("table", h("thead", h("tr", head)), h("tbody", rows))), csvButton(everyRow));
}

/** A labelled input, or a choice among `options`, which maps each value to its label. */
export function field({ label, options, ...attributes }) {
  const choice = ([value, text]) => h("option", { value, selected: value === attributes.value }, text);
  const control = options
    ? h("select", attributes, Object.entries(options).map(choice))
    : h("input", { autocomplete: "off", ...attributes });
  return h("label", label, control);
}

/** A form whose values go into the page's address, beside those that are `kept`. */
export function queryForm(page, fields, verb, kept = {}) {
  function onsubmit(event) {
    event.preventDefault();
    location.hash = `#/${page}${query({ ...kept, ...Object.fromEntries(new FormData(event.target)) })}`;
  }
  return h("form.filters", { onsubmit }, fields.map(field), h("button", verb));
}

export function pager(page, { from, ...filters }, next) {
  const to = (start, label) => h("a", { href: `#/${page}${query({ ...filters, from: start })}` }, label);
  return (
    (from != null || next !== null) &&
    h("p.more", from != null && to(null, "← Newest"), next !== null && to(next, "Older →"))
  );
}

/** Fetches all the incidents that fit some filters. */
export const everyIncident = (filters) => () => all("v1/summaries", "summaries", { order: "newest", ...filters });

/** Where `summaries` are only some, `every` fetches them all. */
export function incidentTable(summaries, { prices = true, every } = {}) {
  const row = (one) =>
    h(
      "tr",
      { "data-key": one.id, "data-row": true },
      h("td.what", incidentLink(one.id, one.title), " ", h("span.note", one.subject)),
      h("td", standing(one)),
      h("td.plan", one.status === "open" && [one.as_of && h("b", `As of ${minute(one.as_of)}: `), one.plan]),
      h("td.number", number(one.gpus)),
      prices && h("td.number", one.usd_per_hour ? usd(one.usd_per_hour) : ""),
      h("td.number", since(one.opened_at)),
    );
  return table(
    ["Incident", "State", "Plan", ">GPUs", ...(prices ? [">An hour"] : []), ">Opened"],
    summaries.map(row),
    every && (async () => (await every()).map(row)),
  );
}

export function legend(entries) {
  const entry = ([kind, label, count]) =>
    h("li", h("span.cell", { class: kind }), label, count != null && h("b", number(count)));
  return h("ul.legend", entries.map(entry));
}
