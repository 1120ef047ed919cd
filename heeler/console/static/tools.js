// The commands that work on files, on the settings or on the audit trail. The service runs them.

import { get, path, postFor, Refused } from "./api.js";
import { h } from "./dom.js";
import { save } from "./downloads.js";
import { card, empty, field, heading } from "./parts.js";
import { capital } from "./words.js";

const RUNNING_MS = 1_860_000; // a little over what the service allows a command
const CHARACTER_PX = 7.3;
const [NARROWEST, WIDEST] = [40, 120]; // in characters

export async function load({ name, memory }) {
  memory.tools ??= (await get("v1/tools")).tools;
  if (name && !Object.hasOwn(memory.tools, name)) throw new Refused(404, "there is no such tool");
  return memory.tools;
}

export function view(tools, visit) {
  if (!visit.name) return [heading("Tools"), h("section.card", h("ul.tools", Object.entries(tools).map(entry)))];
  const tool = tools[visit.name];
  const { printed, isRunning } = visit.memory;
  return [
    heading(tool.title),
    h("p.subtitle", `${tool.summary} This runs `, h("code", `heeler ${tool.command}`), " on the service's host."),
    h("section.card", { "data-key": "form" }, visit.mayAnswer ? form(tool, visit) : empty("Only an operator can run it.")),
    isRunning && card("Running", empty("This page will show the result.")),
    printed && card(printed.succeeded ? "Result" : "It found a problem", result(printed)),
  ];
}

const entry = ([name, { title, summary }]) =>
  h("li", h("a", { href: path`#/tools/${name}` }, title), h("span.note", summary));

const result = ({ output, messages }) => [
  output && h("pre.printed", output),
  messages && h("pre.draft", messages),
  !output && !messages && empty("There is nothing to show."),
];

function form(tool, { name, memory, refresh }) {
  async function onsubmit(event) {
    event.preventDefault();
    Object.assign(memory, { isRunning: true, printed: null });
    refresh();
    try {
      memory.printed = await run(name, tool, event.target);
    } catch (error) {
      memory.printed = { succeeded: false, messages: `${capital(error.message)}.` };
    }
    memory.isRunning = false;
    refresh();
  }
  const option = ({ name, label, kind }) =>
    kind === "flag"
      ? h("label.tick", h("input", { name, type: "checkbox" }), label)
      : field({ name, label, required: kind === "argument", maxlength: 253 });
  return h(
    "form.stack",
    { onsubmit },
    takesFiles(tool) && [
      h(
        ".fields",
        field({ name: "files", label: "Files, or tar bundles", type: "file", multiple: true }),
        field({ name: "folder", label: "A folder", type: "file", webkitdirectory: true }),
      ),
      h("label", "Pasted text", h("textarea", { name: "pasted", rows: 5, spellcheck: "false" })),
    ],
    tool.options.length > 0 && h(".fields", tool.options.map(option)),
    h(".buttons", h("button.primary", { disabled: memory.isRunning }, "Run")),
  );
}

const takesFiles = ({ reads }) => reads === "files" || reads === "files_if_any";

async function run(name, tool, form) {
  const values = new FormData(form);
  const given = tool.options.map((one) => [one.name, values.get(one.name)?.trim()]).filter(([, value]) => value);
  const request = {
    options: Object.fromEntries(given),
    files: takesFiles(tool) ? await Promise.all(chosenFiles(form.elements).map(upload)) : [],
    columns: Math.max(NARROWEST, Math.min(WIDEST, Math.floor(form.clientWidth / CHARACTER_PX))),
  };
  const route = path`v1/tools/${name}`;
  if (tool.writes === "text") return postFor("json", route, request, RUNNING_MS);
  const fileName = `heeler-${name}.${request.options.format ?? "jsonl"}`;
  save(fileName, await postFor("blob", route, request, RUNNING_MS));
  return { succeeded: true, output: `It is downloaded as ${fileName}.` };
}

function chosenFiles({ files, folder, pasted }) {
  return [...files.files, ...folder.files, ...(pasted.value.trim() ? [new File([pasted.value], "pasted")] : [])];
}

async function upload(file) {
  const dataUrl = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read`));
    reader.readAsDataURL(file);
  });
  return {
    name: file.webkitRelativePath || file.name,
    content: dataUrl.split(";base64,")[1] ?? "",
    modified: new Date(file.lastModified).toISOString(),
  };
}
