// A month in plots: goodput and losses day by day, and which models, racks and versions fail most.

import { Refused } from "./api.js";
import { h } from "./dom.js";
import { monthly, months } from "./papers.js";
import { card, empty, heading, legend, refusal, table } from "./parts.js";
import { columns, shareBar } from "./plots.js";
import { capital, number, percent, spaced, usd } from "./words.js";

const COLOURS = 5; // the other causes share one more

export const load = (visit) => monthly("v1/trends", {}, visit);

export function view(trends, { parameters }) {
  const top = heading("Trends", months("trends", parameters.month));
  if (trends instanceof Refused) return [top, h("section.card", refusal(trends))];
  const kinds = [...Map.groupBy(trends.failures, (one) => one.kind)];
  return [
    top,
    card("Goodput", goodput(trends.days)),
    card("Loss by cause", losses(trends.days)),
    kinds.map(([kind, rates]) => card(`Failures by ${spaced(kind)}`, failures(kind, rates))),
  ];
}

const figures = (headings, rows) => h("details", h("summary", "The figures"), table(headings, rows));

function goodput(days) {
  const known = days.filter((one) => one.goodput !== null);
  if (!known.length) return empty("No job's hours are known in this month.");
  const stacks = days.map((one) => [one.day, [["series0", "Goodput", one.goodput ?? 0]]]);
  return [
    h("p.note", "Productive GPU-hours, as a share of those and the ones lost to faults or out of service."),
    columns("Goodput by day", stacks, percent, 1),
    figures(
      ["Day", ">Goodput"],
      known.map((one) => h("tr", h("td", one.day), h("td.number", percent(one.goodput)))),
    ),
  ];
}

function losses(days) {
  const entries = days.flatMap(({ day, lost_usd }) => Object.entries(lost_usd).map((pair) => [day, ...pair]));
  if (!entries.length) return empty("Nothing was lost.");
  const sum = (some) => some.reduce((total, [, , amount]) => total + amount, 0);
  const causes = [...Map.groupBy(entries, ([, cause]) => cause)].sort(([, a], [, b]) => sum(b) - sum(a));
  const series = causes.slice(0, COLOURS);
  if (causes.length > COLOURS) series.push(["Other causes", causes.slice(COLOURS).flatMap(([, some]) => some)]);
  const pieces = (day) =>
    series.map(([name, some], place) => [`series${place}`, name, sum(some.filter(([own]) => own === day))]);
  const row = ([day, cause, amount]) => h("tr", h("td", day), h("td", cause), h("td.number", usd(amount)));
  return [
    legend(series.map(([name, some], place) => [`series${place}`, `${name}, ${usd(sum(some))}`])),
    columns("Dollars lost by day", days.map(({ day }) => [day, pieces(day)]), usd),
    figures(["Day", "Cause", ">Lost"], entries.map(row)),
  ];
}

function failures(kind, rates) {
  const most = rates[0].rate || 1;
  const row = (one) =>
    h(
      "tr",
      h("td.what", one.name),
      h("td.number", number(one.failures)),
      h("td.number", one.node_days.toLocaleString("en-US")),
      h("td.number", shareBar(one.rate / most), h("span", one.rate.toLocaleString("en-US"))),
    );
  const headings = [capital(spaced(kind)), ">Failures", ">Node-days", ">In 1,000 node-days"];
  const [worst, rest] = [rates.slice(0, 10), rates.slice(10)];
  return [
    table(headings, worst.map(row), () => rates.map(row)),
    rest.length > 0 && h("details", h("summary", `The first ${rates.length}`), table(headings, rates.map(row))),
  ];
}
