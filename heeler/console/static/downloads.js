// Files to take away: any table as CSV, and what the service writes as Markdown or HTML.

import { getText } from "./api.js";
import { h } from "./dom.js";
import { announce } from "./news.js";
import { capital } from "./words.js";

const WRITING_MS = 600_000;
const FORMATS = { markdown: ["Markdown", "md"], html: ["HTML", "html"] };
const FORMULA = /^[=+\-@]/;
const NUMBER = /^[+-]?\$?[\d,.]+%?$/;

/** `everyRow` gives the rows of a table that shows only some. */
export function csvButton(everyRow) {
  async function onclick(event) {
    const holder = event.target.closest(".table");
    const title = holder.closest(".card")?.querySelector("h2") ?? document.querySelector("h1");
    const name = `${fileName(title.textContent)}.csv`;
    const [head, ...shown] = holder.querySelectorAll("tr");
    const wanted = [...head.cells].map((heading) => heading.textContent !== "");
    const line = (row) => `${[...row.cells].filter((_, place) => wanted[place]).map(field).join(",")}\r\n`;
    try {
      const rows = everyRow ? await everyRow() : shown;
      // The first character tells a spreadsheet that this is UTF-8.
      save(name, `\ufeff${[head, ...rows].map(line).join("")}`);
    } catch (error) {
      announce(`${capital(error.message)}.`);
    }
  }
  return h("button.csv", { onclick, type: "button", title: "Download every row of this table" }, "CSV");
}

/** A spreadsheet runs what begins like a formula, so such text gets an apostrophe. */
function field(cell) {
  const parts = [...cell.childNodes].map((part) => part.dateTime ?? part.textContent);
  const text = parts.join(cell.matches(".what") ? " " : "").replace(/\s+/g, " ").trim();
  const inert = FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
  return `"${inert.replaceAll('"', '""')}"`;
}

export function documentButtons(name, route, parameters = {}) {
  async function download(format, suffix) {
    try {
      save(`${fileName(name)}.${suffix}`, await getText(route, { ...parameters, format }, WRITING_MS));
    } catch (error) {
      announce(`${capital(error.message)}.`);
    }
  }
  return Object.entries(FORMATS).map(([format, [label, suffix]]) =>
    h("button", { type: "button", onclick: () => download(format, suffix), title: `Download ${name}` }, label),
  );
}

const fileName = (title) => `heeler-${title.toLowerCase().replace(/[^a-z0-9]+/g, "-").slice(0, 60)}`;

export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
