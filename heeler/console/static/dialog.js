// The dialog in which a person reads, fills in and confirms a command.

import { Lost, post } from "./api.js";
import { h, patch } from "./dom.js";
import { announce } from "./news.js";
import { facts, field } from "./parts.js";
import { capital } from "./words.js";

export const NOTE = { name: "note", label: "A note for the audit trail (optional)", maxlength: 1000 };

/**
 * `command` has a `title`, a `lead`, `about` (pairs of facts), `fields`, a `verb` and the `route` to post to.
 * Its `body(values)` makes the request of what was filled in, and its `link` is shown beside the reply.
 */
export function confirm(command, { refresh }) {
  const { title, lead, about = [], fields = [NOTE], verb, route, body = (values) => values, link } = command;
  const problem = h("p.problem", { role: "alert" });
  let id = newId(); // so that sending it again does nothing more

  async function onsubmit(event) {
    event.preventDefault();
    const form = event.target;
    const values = Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim() !== ""));
    form.elements.confirm.disabled = true;
    try {
      const heard = await post(route, { id, ...body(values) });
      if (heard.accepted === false) {
        id = newId(); // or the next try would be given this refusal
        return patch(problem, heard.text);
      }
      dialog.close();
      announce(heard.text ?? "It is stored.", link);
    } catch (error) {
      const again = error instanceof Lost ? " It is safe to send this again." : "";
      patch(problem, `${capital(error.message)}.${again}`);
    } finally {
      form.elements.confirm.disabled = false;
      refresh();
    }
  }

  const dialog = h(
    "dialog",
    { onclose: () => dialog.remove(), "aria-labelledby": "asking" },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "asking" }, title),
      lead && h("p.lead", lead),
      about.length > 0 && facts(about),
      fields.map(field),
      problem,
      h(
        ".buttons",
        h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
        h("button.primary", { name: "confirm" }, verb),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export const commandButton = (label, command, visit) =>
  h("button", { onclick: () => confirm({ verb: label, ...command }, visit) }, label);

const newId = () =>
  [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
