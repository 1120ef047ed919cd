// The token lives in this tab alone and goes in a header, so another site can never make the browser send it.

const TOKEN = "heeler.token";
const PATIENCE_MS = 15_000;

/** The service answered, and said no. */
export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The service did not answer, or cannot just now. */
export class Lost extends Error {}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const dropToken = () => sessionStorage.removeItem(TOKEN);

/** A tag for paths, which escapes what is put into them: path`v1/nodes/${name}`. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const get = (route, parameters = {}, patience) => call(route + query(parameters), {}, patience);
export const post = (route, body) => call(route, { method: "POST", body: JSON.stringify(body) });
export const postFor = (as, route, body, patience) => call(route, { method: "POST", body: JSON.stringify(body) }, patience, as);
export const postText = (route, body, patience) => call(route, { method: "POST", body }, patience);
export const getText = (route, parameters, patience) => call(route + query(parameters), {}, patience, "text");

/** Every page of a list, or as many as hold `most`. */
export async function all(route, name, parameters = {}, most = Infinity) {
  const items = [];
  let from;
  do {
    const page = await get(route, { limit: 1000, ...parameters, from });
    items.push(...page[name]);
    from = page.next;
  } while (from !== null && items.length < most);
  return items;
}

/** For a part that a page can do without: gives the refusal in its place. */
export function optional(promise) {
  return promise.catch((error) => {
    if (error instanceof Refused && error.status !== 401) return error;
    throw error;
  });
}

async function call(url, request, patience = PATIENCE_MS, as = "json") {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  let response, body;
  try {
    response = await fetch(url, { ...request, headers, signal: AbortSignal.timeout(patience) });
    body = await response[response.ok ? as : "json"]();
  } catch {
    throw new Lost("Heeler does not answer");
  }
  if (response.status === 503) throw new Lost(`Heeler is not ready: ${body.error}`);
  if (!response.ok) throw new Refused(response.status, body.error);
  return body;
}
