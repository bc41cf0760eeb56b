// Asks the server. Every way in which that can fail becomes an error with a plain message.

const SECONDS = 10;

export const NOT_OURS = "The reply is not from jaxtrip. A proxy or a login page may be in the way.";

/** An error whose message is meant for the user. */
export class Failure extends Error {}

/** The server understood the request and will not answer it, so that trying again is no use. */
export class Refusal extends Failure {
  constructor({ field, message }) {
    super(message);
    this.field = field;
  }
}

/** A parameter that is a list is repeated, and one that is null or undefined is left out. */
export function get(path, parameters, signal) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    [value ?? []].flat().map((entry) => [name, entry]));
  return ask(pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path, {}, signal);
}

export function post(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  return ask(path, { method: "POST", headers, body: JSON.stringify(body) }, signal);
}

async function ask(path, options, signal) {
  const timeout = AbortSignal.timeout(1000 * SECONDS);
  let reply, text;
  try {
    reply = await fetch(path, { ...options, signal: AbortSignal.any([signal, timeout]) });
    text = await reply.text();
  } catch {
    throw new Failure(`The server ${timeout.aborted ? `did not answer in ${SECONDS} seconds` : "cannot be reached"}.`);
  }
  const content = parsed(text);
  if (reply.ok && content) return content;
  if (reply.ok) throw new Failure(NOT_OURS);
  if (reply.status === 422 && content?.detail?.[0]?.message) throw new Refusal(content.detail[0]);
  throw new Failure(`The server could not answer (error ${reply.status}).`);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
