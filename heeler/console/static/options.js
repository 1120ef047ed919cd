// A decision's options, as bars stacked from the three ledgers.

import { ask, isAsking } from "./answers.js";
import { h } from "./dom.js";
import { legend } from "./parts.js";
import { counted, meaning, option as named, usd } from "./words.js";

const LEDGERS = { scheduler: "Lost job time", cfo: "Idle hardware and parts", operator: "Labour" };
const IN_SIGHT = 5;
const WIDEST = 50; // times the plan's own bar; a dearer one runs off the scale, or it would flatten the rest

export function options(incident, visit) {
  const every = incident.decision.options;
  const allowed = every.filter((option) => option.allowed);
  // The cheapest for each `when` tells more than a run of remedies that differ by a few dollars.
  const leaders = allowed.filter((option) => option === allowed.find(({ when }) => when === option.when));
  const picked = new Set([...new Set([...leaders, ...allowed])].slice(0, IN_SIGHT));
  const [first, rest] = [true, false].map((wanted) =>
    every.filter((option) => picked.has(option) === wanted),
  );
  const totals = first.map((option) => option.total_usd);
  const scale = Math.max(...totals.filter((total) => total <= WIDEST * (totals[0] || Infinity)), 1);
  const mayChoose = visit.mayAnswer && (isAsking(incident) || incident.action_state === "rejected");
  const choose = mayChoose && ((option) => ask(incident, true, visit, option));
  const bars = (some) =>
    h(
      "ol.options",
      some.map((option) => bar(option, option === every[0], scale, choose)),
    );
  return h(
    ".choices",
    { "data-key": "options" },
    legend(Object.entries(LEDGERS)),
    bars(first),
    rest.length > 0 &&
      h("details", h("summary", `${counted(rest.length, "more option")}, dearer or ruled out`), bars(rest)),
  );
}

function bar(option, chosen, scale, choose) {
  const amounts = Object.entries(LEDGERS).map(([ledger, label]) => [ledger, label, option[`${ledger}_usd`]]);
  const told = amounts.map(([, label, amount]) => `${label}: ${usd(amount)}`);
  const whole = Math.max(scale, option.total_usd);
  const piece = ([ledger, , amount], place) =>
    amount > 0 &&
    h("span", { class: ledger, title: told[place], style: { width: `${(100 * amount) / whole}%` } });
  const instead = { onclick: () => choose(option), "aria-label": `Approve instead: ${named(option)}` };
  return h(
    "li",
    { class: chosen && "chosen", "data-key": `${option.when} ${option.remedy}` },
    h("span.name", named(option)),
    option.allowed
      ? h(
          ".bar",
          { role: "img", "aria-label": told.join(". "), class: option.total_usd > scale && "over" },
          amounts.map(piece),
        )
      : h("span.note", `Ruled out. ${option.refusal ?? ""}`),
    h("span.number", option.allowed && usd(option.total_usd)),
    h(
      "span.pick",
      chosen ? h("span.badge.busy", "The plan") : choose && option.allowed && h("button", instead, "Choose"),
    ),
    option.allowed && h("span.meaning", meaning(option)),
  );
}
