// A node's insides, as boxes within boxes: NUMA node, PCIe root port and switch, and then GPUs and NICs.

import { h } from "./dom.js";
import { empty, incidentLink } from "./parts.js";
import { counted, spaced } from "./words.js";

const UNKNOWN = "Send this node's lspci -tv or nvidia-smi topo -m, and its NUMA nodes and PCIe tree are drawn.";

export function interior({ parts, gpu_count }) {
  const below = Map.groupBy(parts, (part) => part.parent);
  const box = (part) => {
    const children = below.get(part.id) ?? [];
    // A root port that is well, and has one thing behind it, would be one more box and tell nothing.
    if (part.kind === "root_port" && children.length === 1 && !part.fault) return box(children[0]);
    return h(
      ".part",
      { class: [part.kind, part.fault && "faulty"].filter(Boolean).join(" ") },
      label(part),
      children.length > 0 && h(".parts", children.map(box)),
    );
  };
  const unlisted = (gpu_count ?? 0) - parts.filter((part) => part.kind === "gpu").length;
  const isShaped = parts.some((part) => part.parent);
  if (!parts.length && unlisted <= 0) return empty(UNKNOWN);
  return [
    h(
      ".parts.interior",
      (below.get(null) ?? []).map(box),
      unlisted > 0 && h(".part.gpu", h("b", counted(unlisted, parts.length ? "more GPU" : "GPU"))),
    ),
    !isShaped && h("p.note", UNKNOWN),
  ];
}

function label({ id, kind, names, leaf, rail, fault, incident }) {
  const [name] = names;
  const address = id.replace(/^0000:/, "");
  if (kind === "numa") return [h("b", `NUMA ${id.replace("numa", "")}`), fault && incidentLink(incident, fault)];
  return [
    h("span", h("b", name ?? spaced(kind)), name !== id && [" ", h("code", address)]),
    leaf && h("span.note", rail == null ? `→ ${leaf}` : `→ ${leaf}, rail ${rail}`),
    fault && incidentLink(incident, `× ${fault}`),
  ];
}
