// The blast radius, from the spines down to the GPUs of the node at fault.

import { path } from "./api.js";
import { h } from "./dom.js";
import { cell } from "./fleet.js";
import { walkable } from "./keys.js";
import { empty, legend } from "./parts.js";
import { counted } from "./words.js";

const PARTS = {
  cause: ["faulty", "At fault"],
  moved: ["treating", "In the plan"],
  affected: ["affected", "Stopped, slowed or at risk"],
  spare: ["spare", "Takes over"],
  clear: ["clear", "Not touched"],
};

export function radius({ spines, pods, racks_left_out, gpus, nics, placed }, { cause }) {
  if (!pods.length) return empty("Its nodes are not known.");
  const nodes = pods.flatMap((pod) => pod.racks).flatMap((rack) => rack.nodes);
  const present = new Set(
    [...spines, ...pods.flatMap((pod) => pod.leaves), ...nodes, ...gpus].map((piece) => piece.part),
  );
  return [
    legend(
      Object.keys(PARTS)
        .filter((part) => present.has(part))
        .map((part) => PARTS[part]),
    ),
    h(
      ".fabric",
      walkable("Nodes"),
      spines.length > 0 && h(".spines", row("Spines", spines)),
      h(".pods", pods.map(pod)),
    ),
    gpus.length + nics.length > 0 &&
      h(".inside", h("h3", `Inside ${cause.component.node}`), row("GPUs", gpus), row("NICs", nics)),
    racks_left_out > 0 && h("p.note", `It also touches ${counted(racks_left_out, "more rack")}.`),
    !placed &&
      h("p.note", "This worker does not own the cluster, so it cannot place these nodes in the topology."),
  ];
}

function pod({ leaves, racks }) {
  return h(
    ".pod",
    { class: leaves.length > 0 && "cabled" },
    row(leaves.length > 1 ? "Leaves" : "Leaf", leaves),
    h(".racks", racks.map(cabinet)),
  );
}

function cabinet({ name, part, nodes }) {
  const seat = (node) =>
    cell(PARTS[node.part][0], `${node.name}: ${PARTS[node.part][1]}`, path`#/nodes/${node.name}`);
  return h(
    ".rack",
    { class: part === "cause" && "blamed" },
    h("span.name", name),
    h(".seats", nodes.map(seat)),
  );
}

function row(label, pieces) {
  const chip = ({ name, part }) =>
    h("span.chip", { class: PARTS[part][0], title: PARTS[part][1] }, name.replace(/^0000:/, ""));
  return pieces.length > 0 && h(".chips", h("span.label", label), pieces.map(chip));
}
