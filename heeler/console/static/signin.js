import { keepToken } from "./api.js";
import { h } from "./dom.js";
import { capital } from "./words.js";

const LONGEST = 4000;

export function signIn(problem, then) {
  function onsubmit(event) {
    event.preventDefault();
    const { token } = event.target.elements;
    // The service would refuse so long a header before it could say why.
    token.setCustomValidity(token.value.length > LONGEST ? "No token is this long." : "");
    if (!token.reportValidity()) return;
    keepToken(token.value.trim());
    then();
  }
  const field = {
    name: "token",
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "current-password",
    oninput: (event) => event.target.setCustomValidity(""),
  };
  return h(
    "form.card.signin",
    { onsubmit },
    h("h1", "Sign in"),
    h("label", "Your token", h("input", field)),
    problem && h("p.problem", { role: "alert" }, `${capital(problem)}.`),
    h("button.primary", "Sign in"),
    h("p.note", h("code", "heeler token"), " prints it. It is kept until this tab is closed."),
  );
}
