// Amounts, times and Heeler's open enumerations, in words.

import { REMEDIES, WHENS } from "./remedies.js";

const FOR_JOBS = {
  never: "No job restarts.",
  after_job: "Jobs finish first, and none restarts.",
  at_checkpoint: "Jobs restart elsewhere after their next checkpoint.",
  now: "Jobs restart elsewhere now, from their last checkpoint.",
};
const NAMES = "BIOS DPU ECC GPU GSP NIC NUMA NVLink NVSwitch PCIe VBIOS".split(" ");
const SPELLINGS = new Map(NAMES.map((name) => [name.toLowerCase(), name]));
const SPANS = [
  ["d", 86_400],
  ["h", 3_600],
  ["min", 60],
];

export const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 0 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const spaced = (name) =>
  name
    .split("_")
    .map((word) => SPELLINGS.get(word) ?? word)
    .join(" ");
export const usd = (amount) => `$${amount > 0 && amount < 10 ? amount.toFixed(2) : number(amount)}`;
export const moment = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
export const minute = (time) => `${moment(time).slice(0, 16)} UTC`;
export const percent = (share) => `${(100 * share).toFixed(1).replace(/\.0$/, "")}%`;
export const clock = (time) => moment(time).slice(11, 19);

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [unit, length] = SPANS.find(([, length]) => seconds >= length) ?? [];
  return unit ? `${Math.floor(seconds / length)} ${unit} ago` : "just now";
}

export function option({ when, remedy }) {
  const restrict = `restrict, and ${when === "never" ? "leave" : "move"} the work`;
  const name = remedy === "restrict" ? restrict : (REMEDIES[remedy]?.label ?? spaced(remedy));
  return capital(name + (WHENS[when] ?? ` ${spaced(when)}`));
}

/** What an option does to the node, and to the jobs on it. */
export const meaning = ({ when, remedy }) => [REMEDIES[remedy]?.meaning, FOR_JOBS[when]].filter(Boolean).join(" ");

export function part({ type, node, id }) {
  if (type === "node") return id;
  if (type === "fleet") return "the fleet";
  const kind = spaced(type);
  const name = id.startsWith(kind) ? id : `${kind} ${id}`;
  return node ? `${node}, ${name}` : name;
}
