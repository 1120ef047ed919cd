// Columns, bars and a line. Their labels are page text, so they stay readable on a phone.

import { h } from "./dom.js";

function plot(label, top, bottom, ends, drawing) {
  return h(
    ".plot",
    { role: "img", "aria-label": label },
    h(".scale", h("span", top), h("span", bottom)),
    drawing,
    h(".ends", ends.map((text) => h("span", text))),
  );
}

/** Each column is `[name, pieces]`, and each of its pieces `[class, label, amount]`. */
export function columns(label, stacks, show, most) {
  const total = ([, pieces]) => pieces.reduce((sum, [, , amount]) => sum + amount, 0);
  const top = most ?? Math.max(...stacks.map(total));
  const column = ([name, pieces]) =>
    h(
      ".column",
      pieces.map(([kind, what, amount]) =>
        h("span", {
          class: kind,
          title: `${name}. ${what}: ${show(amount)}`,
          style: { height: `${(100 * amount) / top || 0}%` },
        }),
      ),
    );
  const ends = [...new Set([stacks[0][0], stacks.at(-1)[0]])];
  return plot(label, show(top), show(0), ends, h(".area", stacks.map(column)));
}

/** Each value holds from its point's time to the next point's, and the last until `end`. */
export function stepLine(points, end, show, showTime) {
  const [start] = points[0];
  const length = Math.max(end - start, points.at(-1)[0] - start, 1);
  const top = 1.1 * Math.max(...points.map(([, value]) => value));
  const turns = points.map(
    ([time, value], place) => `${place ? `H${(100 * (time - start)) / length} V` : "M0 "}${100 - (100 * value) / top}`,
  );
  const line = h("path", { d: `${turns.join(" ")} H100` });
  const drawing = h("svg.area", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, line);
  const label = `From ${show(points[0][1])} to ${show(points.at(-1)[1])}`;
  return plot(label, show(top), "0", [showTime(start), showTime(start + length)], drawing);
}

/** For a table's cell. */
export const shareBar = (share) => h("span.track.share", h("span.fill", { style: { width: `${100 * share}%` } }));
