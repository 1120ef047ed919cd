// A line at the foot of the window, which says what came of a command.

import { h, patch } from "./dom.js";

const NEWS_MS = 10_000;
let fading;

export function announce(text, link) {
  const news = document.getElementById("news");
  patch(news, h("p", text, link && [" ", link]));
  clearTimeout(fading);
  fading = setTimeout(() => patch(news, null), NEWS_MS);
}
