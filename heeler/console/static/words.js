// Amounts, times and Heeler's open enumerations, in words.

const WHENS = { never: "", after_job: " after the job", at_checkpoint: " at the checkpoint", now: " now" };
const REMEDIES = {
  none: "do nothing",
  notify: "tell the owner",
  power_cap: "cap the power",
  reset_gpu: "reset the GPU",
  reset_nic: "reset the NIC",
};
const MEANINGS = {
  none: "The fault stays.",
  watch: "Heeler decides again if the fault grows.",
  notify: "A person is told.",
  restrict: "The node is labelled, for work that barely uses PCIe.",
  power_cap: "The GPUs run at less power.",
  reset_gpu: "The node is emptied, and its GPU is reset.",
  reset_nic: "The node is emptied, and its NIC is reset.",
  reboot: "The node is emptied and rebooted.",
  diagnose: "The node is emptied and tested.",
  repair: "The node is emptied, and a ticket is opened.",
  replace: "The node is emptied, and given back to its provider for another.",
  stand_by: "The nodes are emptied until the cause is mended.",
};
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
  const name = remedy === "restrict" ? restrict : (REMEDIES[remedy] ?? spaced(remedy));
  return capital(name + (WHENS[when] ?? ` ${spaced(when)}`));
}

/** What an option does to the node, and to the jobs on it. */
export const meaning = ({ when, remedy }) => [MEANINGS[remedy], FOR_JOBS[when]].filter(Boolean).join(" ");

export function part({ type, node, id }) {
  if (type === "node") return id;
  if (type === "fleet") return "the fleet";
  const kind = spaced(type);
  const name = id.startsWith(kind) ? id : `${kind} ${id}`;
  return node ? `${node}, ${name}` : name;
}
