// Shows the page that the address names, and keeps it fresh.
//
// A page has `load(visit)`, which fetches, and `view(data, visit)`, which gives its elements. A visit has the
// `name` in the address, its `parameters`, the `session`, and a `memory` that lasts until the address changes.

import { dropToken, get, hasToken, Lost, Refused } from "./api.js";
import { barOf, brand } from "./bar.js";
import { h, patch } from "./dom.js";
import { shortcuts } from "./keys.js";
import { PAGES, TABS } from "./pages.js";
import { empty, heading, refusal } from "./parts.js";
import { signIn } from "./signin.js";
import { clock } from "./words.js";

const EVERY_MS = 2000;
const SLOW_MS = 300;

const [bar, link, main] = ["bar", "link", "page"].map((id) => document.getElementById(id));
let memory = {};
let turn = 0;
let timer;
let freshAt;

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  try {
    const draw = await prepare(mine);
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

async function prepare(mine) {
  const session = await get("v1/session");
  if (session.role === "collector") throw new Refused(401, "a collector's token can read nothing");
  const isStaff = !(session.role in TABS);
  const tabs = TABS[isStaff ? "staff" : session.role];
  const [where, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [pattern, page, tab, otherRole] = PAGES.find(([pattern]) => pattern.test(where)) ?? [];
  if (page && !isStaff && otherRole !== session.role) {
    history.replaceState(null, "", `#/${tabs[0]}`);
    return prepare(mine);
  }
  const mayAnswer = session.role ? session.role === "operator" : !session.anonymous;
  const visit = {
    name: page && decoded(where.match(pattern)[1]),
    parameters: Object.fromEntries(new URLSearchParams(search)),
    session,
    isStaff,
    tenant: session.role === "tenant",
    mayAnswer,
    mayRepair: mayAnswer || session.role === "technician",
    glance: isStaff ? await get("v1/fleet") : null,
    memory,
    refresh,
  };
  if (mine === turn) patch(bar, barOf(visit, tabs, tab, { signIn: () => askForToken(null), signOut }));
  if (!page) throw new Refused(404, "there is no such page");
  const data = await page.load(visit);
  return () => show(page.view(data, visit));
}

function show(elements) {
  if (!memory.shown) {
    main.replaceChildren();
    if (!document.activeElement.matches("#bar input")) main.focus({ preventScroll: true });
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
  patch(bar, brand());
  main.replaceChildren();
  arrive();
}

function arrive() {
  document.querySelector("dialog")?.close();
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
