// `/` finds, `j` and `k` walk a list, and the arrows walk a drawing, which is one stop for Tab.

const STEPS = { j: 1, k: -1 };
const CELLS = "a.cell";

export function shortcuts(event) {
  if (event.target.closest("input, select, textarea, dialog") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector("#bar input")?.focus();
  } else if (event.key in STEPS) {
    const links = [...document.querySelectorAll("[data-row]")].map((row) => row.querySelector("a"));
    links[Math.max(links.indexOf(document.activeElement) + STEPS[event.key], 0)]?.focus();
  }
}

export const walkable = (label) => ({
  tabindex: 0,
  role: "group",
  "aria-label": `${label}. Use the arrow keys.`,
  onkeydown: walk,
});

function walk(event) {
  const cells = [...event.currentTarget.querySelectorAll(CELLS)];
  const at = cells.indexOf(document.activeElement);
  const moves = {
    ArrowRight: () => cells[at + 1],
    ArrowLeft: () => cells[at - 1],
    ArrowDown: () => nearest(cells.slice(at + 1), cells[at]),
    ArrowUp: () => nearest(cells.slice(0, at).reverse(), cells[at]),
    Home: () => cells[0],
    End: () => cells.at(-1),
  };
  if (!(event.key in moves)) return;
  event.preventDefault();
  (at < 0 ? cells[0] : moves[event.key]())?.focus();
}

/** The first of these that is straight above or below. */
function nearest(cells, from) {
  const { left, width } = from.getBoundingClientRect();
  return cells.find((cell) => Math.abs(cell.getBoundingClientRect().left - left) < width / 2);
}
