// One job: why it failed, who waited for whom, and how long its steps take.

import { get, path } from "./api.js";
import { h } from "./dom.js";
import { badge, card, facts, heading, incidentLink, legend, nodeLink, some, table } from "./parts.js";
import { stepLine } from "./plots.js";
import { capital, counted, minute, moment, number, usd } from "./words.js";

const NAMED = 8;
const MOST_CELLS = 2048; // beyond this many ranks, a cell stands for several
const ROLES = { faulty: "Where it began", affected: "Waited for it", clear: "Said nothing of it" };

export const load = ({ name }) => get(path`v1/jobs/${name}/page`);

export function view({ why, run, steps, ranks }, { isStaff }) {
  const node = isStaff ? nodeLink : undefined;
  const hasFailed = why.incident && ["crashed", "hung"].includes(why.outcome);
  return [
    heading(`Job ${why.job}`, badge(why.outcome)),
    h(
      ".columns",
      h(
        ".stack",
        card(
          "Why",
          h("p.lead", why.cause.summary),
          facts([
            ["Began on", why.cause.nodes.length > 0 && some(why.cause.nodes, NAMED, node)],
            ["Origin", why.incident && capital(why.cause.origin)],
            ["Will a retry help?", hasFailed && (why.retry ? "Yes" : "No")],
            ["Advice", why.advice],
            ["Lost", why.lost_usd !== null && usd(why.lost_usd)],
            ["Incident", why.incident && incidentLink(why.incident)],
          ]),
        ),
        ranks && card("Ranks", picture(ranks, why.cause.ranks)),
        steps.length > 0 && card("Step time", stepTimes(steps, run)),
        why.evidence.length > 0 && card("Evidence", evidence(why.evidence)),
      ),
      run &&
        card(
          "The scheduler says",
          facts([
            ["State", capital(run.state)],
            ["Tenant", run.tenant],
            ["Size", `${counted(run.gpus, "GPU")} on ${counted(run.node_count, "node")}`],
            ["Nodes", run.nodes],
            ["Started", minute(run.started)],
            ["Ended", run.ended && minute(run.ended)],
          ]),
        ),
    ),
  ];
}

function picture({ size, per_host, waiting }, culprits) {
  const roles = new Array(size).fill("clear");
  for (const range of waiting.split(",").filter(Boolean)) {
    const [first, last = first] = range.split("-").map(Number);
    roles.fill("affected", first, last + 1);
  }
  for (const rank of culprits) roles[rank] = "faulty";
  const each = Math.ceil(size / MOST_CELLS);
  const inBox = each > 1 || !per_host ? 8 * each : per_host;
  const cell = (first, last) => {
    const held = roles.slice(first, last + 1);
    const role = Object.keys(ROLES).find((name) => held.includes(name));
    return h("span.cell", { class: role, title: `${named(first, last)}: ${ROLES[role]}` });
  };
  const box = (first, last) =>
    h(".rack", h("span.name", named(first, last)), h(".seats", spans(first, last, each).map((span) => cell(...span))));
  const counts = Object.keys(ROLES).map((role) => [role, ROLES[role], roles.filter((one) => one === role).length]);
  const waited = `${counted(counts[1][2], "rank")} waited for rank${culprits.length > 1 ? "s" : ""} `;
  return [
    culprits.length > 0 && counts[1][2] > 0 && h("p", waited, some(culprits, NAMED), "."),
    legend(counts.filter(([, , count]) => count)),
    h(".racks.ranks", spans(0, size - 1, inBox).map((span) => box(...span))),
    each > 1 && h("p.note", `Each square is ${each} ranks.`),
  ];
}

const named = (first, last) => (first === last ? `Rank ${first}` : `${first}–${last}`);

function spans(first, last, length) {
  const count = Math.ceil((last - first + 1) / length);
  return Array.from({ length: count }, (_, n) => [first + n * length, Math.min(first + (n + 1) * length - 1, last)]);
}

function stepTimes(steps, run) {
  const points = steps.map((one) => [new Date(one.time).getTime(), one.seconds]);
  const end = run?.ended ? new Date(run.ended).getTime() : Date.now();
  const row = ({ time, step, seconds }) =>
    h("tr", h("td", moment(time)), h("td.number", number(step)), h("td.number", seconds.toPrecision(3)));
  return [
    stepLine(points, end, (seconds) => `${seconds.toPrecision(3)} s`, minute),
    h("details", h("summary", "Each change"), table(["From", ">Step", ">Seconds a step"], steps.map(row))),
  ];
}

function evidence(lines) {
  const row = ({ path, line, text }) =>
    h("tr", h("td.what", h("code", text)), h("td.where", line === null ? path : `${path}:${line}`));
  return table(["Line", "From"], lines.map(row));
}
