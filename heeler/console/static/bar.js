// The bar above every page: the search box, who is signed in, and the tabs.

import { hasToken, query } from "./api.js";
import { pauseButton } from "./controls.js";
import { h } from "./dom.js";
import { capital } from "./words.js";

export const brand = () => h("span.brand", h("img", { src: "static/icon.svg", alt: "" }), "Heeler");

export function barOf(visit, tabs, current, { signIn, signOut }) {
  const { session, glance } = visit;
  const tab = (to) =>
    h(
      "a",
      { href: `#/${to}`, "aria-current": to === current && "page" },
      capital(to || "fleet"),
      to === "approvals" && glance.asking > 0 && h("span.count", glance.asking),
    );
  const { mode, paused_by } = glance?.standing ?? {};
  return [
    brand(),
    session.role !== "technician" && searchBox(visit),
    h(
      ".who",
      h("span", session.cluster),
      mode && h("span.badge", `${capital(mode)} mode`),
      paused_by && h("span.badge.ask", `Paused by ${paused_by}`),
      mode && pauseButton(Boolean(paused_by), visit),
      session.role && h("span", `${session.name} (${session.role})`),
      session.anonymous && h("button", { onclick: signIn }, "Sign in"),
      hasToken() && h("button", { onclick: signOut }, "Sign out"),
    ),
    h("nav", { "aria-label": "Pages" }, tabs.map(tab)),
  ];
}

function searchBox({ tenant }) {
  const placeholder = tenant ? "Find a job or a fault" : "Find a node, job, Xid, serial number or log text";
  function onsubmit(event) {
    event.preventDefault();
    location.hash = `#/search${query({ q: event.target.elements.q.value })}`;
  }
  return h(
    "form.search",
    { role: "search", onsubmit },
    h("input", { type: "search", name: "q", placeholder, "aria-label": placeholder, maxlength: 253 }),
  );
}
