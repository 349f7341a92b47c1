// Calls to the console's server.

export const connection = new EventTarget(); // tells of "lost", "stalled", "refused" and "back"

/** Whether the server could not be asked at all, which the page's banner tells. */
export const isOutage = ({ kind }) => kind === "lost" || kind === "refused";

export class CallError extends Error {
  constructor({ kind, message, hint }) {
    super(message);
    Object.assign(this, { kind, hint });
  }
}

/** Move a token from the address into storage, which, unlike a cookie, belongs to this port. */
export function takeToken() {
  const found = /^#token=([\w-]+)$/.exec(location.hash);
  if (found) {
    localStorage.setItem("token", found[1]);
    history.replaceState(null, "", "#/");
  }
  return Boolean(found);
}

async function post(name, body, headers, read, signal) {
  const authorization = `Bearer ${localStorage.getItem("token")}`;
  let response, answer;
  try {
    response = await fetch(`/api/${name}`, {
      method: "POST",
      body,
      signal,
      headers: { authorization, ...headers },
    });
    answer = await (response.ok ? read(response) : response.text());
  } catch (error) {
    if (signal?.aborted) throw error;
    connection.dispatchEvent(new Event("lost"));
    const hint = "Check that “deltabox console” is still running.";
    throw new CallError({ kind: "lost", message: "the console did not answer", hint });
  }
  if (response.ok) return answer;
  if (response.status === 401) connection.dispatchEvent(new Event("refused"));
  if (answer.startsWith("{")) throw new CallError(JSON.parse(answer).error);
  const hint = "This is a bug. The console's terminal has the traceback.";
  throw new CallError({ kind: "bug", message: `the console failed (${response.status})`, hint });
}

const asJson = (response) => response.json();

export const call = (name, args = {}) => post(name, JSON.stringify(args), {}, asJson);

export const bytes = (name, args) => post(name, JSON.stringify(args), {}, (r) => r.blob());

export function upload(args, file, signal) {
  const escape = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const ascii = JSON.stringify(args).replace(/[^ -~]/g, escape);
  return post("upload", file, { "x-arguments": ascii }, asJson, signal);
}
