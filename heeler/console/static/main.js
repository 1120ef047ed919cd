// Shows the page that the address names, and keeps it fresh.
//
// A page has `load(visit)`, which fetches, and `view(data, visit)`, which gives its elements. A visit has the
// `name` in the address, its `parameters`, the `session`, and a `memory` that lasts until the address changes.

import { dropToken, get, hasToken, Lost, Refused } from "./api.js";
import * as approvals from "./approvals.js";
import { h, patch } from "./dom.js";
import * as fleet from "./fleet.js";
import * as incident from "./incident.js";
import * as incidents from "./incidents.js";
import { shortcuts } from "./keys.js";
import * as node from "./node.js";
import { report, review } from "./papers.js";
import { empty, heading, refusal } from "./parts.js";
import { signIn } from "./signin.js";
import { capital, clock } from "./words.js";

const EVERY_MS = 2000;
const SLOW_MS = 300;
const ROUTES = [
  [/^(?:racks\/(.+))?$/, fleet, ""],
  [/^incidents$/, incidents, "incidents"],
  [/^incidents\/([^/]+)$/, incident, "incidents"],
  [/^incidents\/([^/]+)\/review$/, review, "incidents"],
  [/^nodes\/(.+)$/, node, ""],
  [/^approvals$/, approvals, "approvals"],
  [/^report$/, report, "report"],
];
const TABS = { "": "Fleet", incidents: "Incidents", approvals: "Approvals", report: "Report" };
const TENANTS_TABS = ["incidents", "report"];

const [bar, link, main] = ["bar", "link", "page"].map((id) => document.getElementById(id));
let memory = {};
let turn = 0;
let timer;
let freshAt;

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  try {
    const draw = await prepare();
    if (mine !== turn) return;
    draw();
    freshAt = Date.now();
    showLink(null);
  } catch (error) {
    if (mine !== turn) return;
    if (error instanceof Refused && error.status === 401) return askForToken(hasToken() && error.message);
    if (error instanceof Refused) show([heading("Nothing to show"), refusal(error)]);
    else if (!(error instanceof Lost)) reportError(error);
    showLink(error instanceof Refused ? null : error);
  }
  if (!document.hidden) timer = setTimeout(refresh, EVERY_MS);
}

async function prepare() {
  const session = await get("v1/session");
  if (session.role === "collector") throw new Refused(401, "a collector's token can read nothing");
  const tenant = session.role === "tenant";
  const [address, search] = location.hash.replace(/^#\/?/, "").split("?");
  const where = address || (tenant ? "incidents" : "");
  const [pattern, page, tab] = ROUTES.find(([pattern]) => pattern.test(where)) ?? [];
  const glance = tenant ? null : await get("v1/fleet");
  patch(bar, frame(session, glance, tab));
  if (!page) throw new Refused(404, "there is no such page");
  const parameters = Object.fromEntries(new URLSearchParams(search));
  const mayAnswer = session.role ? session.role === "operator" : !session.anonymous;
  const name = decoded(where.match(pattern)[1]);
  const visit = { name, parameters, session, tenant, mayAnswer, glance, memory, refresh };
  const data = await page.load(visit);
  return () => show(page.view(data, visit));
}

function show(elements) {
  if (!memory.shown) {
    main.replaceChildren();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  memory.shown = true;
  patch(main, elements);
  document.title = `${main.querySelector("h1").textContent} · Heeler`;
}

function showLink(error) {
  const age = memory.shown && freshAt ? ` This is how things stood at ${clock(freshAt)} UTC.` : "";
  patch(link, error && h("p", h("b", `${error.message}.`), `${age} Trying again.`));
  document.body.classList.toggle("stale", Boolean(error));
}

function frame(session, glance, current) {
  const tab = (to) =>
    h(
      "a",
      { href: `#/${to}`, "aria-current": to === current && "page" },
      TABS[to],
      to === "approvals" && glance.asking > 0 && h("span.count", glance.asking),
    );
  const { mode, paused_by } = glance?.standing ?? {};
  return [
    brand(),
    h("nav", { "aria-label": "Pages" }, (glance ? Object.keys(TABS) : TENANTS_TABS).map(tab)),
    h(
      ".who",
      h("span", session.cluster),
      mode && h("span.badge", `${capital(mode)} mode`),
      paused_by && h("span.badge.ask", `Paused by ${paused_by}`),
      session.role && h("span", `${session.name} (${session.role})`),
      session.anonymous && h("button", { onclick: () => askForToken(null) }, "Sign in"),
      hasToken() && h("button", { onclick: signOut }, "Sign out"),
    ),
  ];
}

const brand = () => h("span.brand", h("img", { src: "static/icon.svg", alt: "" }), "Heeler");

function askForToken(problem) {
  clearTimeout(timer);
  turn++; // a page that is still loading must not replace the form
  dropToken();
  memory = {};
  patch(bar, brand());
  showLink(null);
  show(signIn(problem, arrive));
  main.querySelector("input").focus();
}

function signOut() {
  dropToken();
  arrive();
}

function arrive() {
  const mine = (memory = {});
  // The page before must not pass for this one, however long this one takes.
  setTimeout(() => mine === memory && !mine.shown && main.replaceChildren(empty("Loading…")), SLOW_MS);
  refresh();
}

function decoded(name) {
  try {
    return name && decodeURIComponent(name);
  } catch {
    return name;
  }
}

addEventListener("hashchange", arrive);
addEventListener("keydown", shortcuts);
// Someone who has gone to fetch a token comes back to the form as they left it.
addEventListener("visibilitychange", () => document.hidden || main.querySelector(".signin") || refresh());
arrive();
