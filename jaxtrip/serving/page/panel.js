// A part of the page that shows one answer. It never offers an answer to an earlier question.

import { button, element, note, present } from "./dom.js";
import { Failure, NOT_OURS, Refusal } from "./server.js";

export const PATIENCE_MS = 600;
/** An outage fails several panels, and one press retries them all. */
const retries = new Set();

/**
 * Returns `show(question, load)`. If the question is new, that calls `load(signal)` for the elements
 * to show. `home` takes the keyboard's focus when no button is left to hold it.
 */
export function panel(node, home = node) {
  const content = element("div");
  let asked, latestLoad, controller, focused = -1;
  Object.assign(node, { tabIndex: -1 }).classList.add("panel");
  node.append(content);
  const buttons = () => [...content.querySelectorAll("button")];

  async function reload() {
    retries.delete(reload);
    controller?.abort();
    const { signal } = (controller = new AbortController());
    if (content.contains(document.activeElement)) {
      focused = Math.max(buttons().indexOf(document.activeElement), 0);
      node.focus({ preventScroll: true });
    }
    content.inert = true;
    node.ariaBusy = "true";
    const slow = setTimeout(() => content.replaceChildren(note("Waiting for the server…")), PATIENCE_MS);
    signal.onabort = () => clearTimeout(slow);
    const children = await latestLoad(signal).catch((error) => !signal.aborted && [failure(error)]);
    if (signal.aborted) return;
    clearTimeout(slow);
    content.replaceChildren(...present(children));
    content.inert = false;
    node.ariaBusy = "false";
    if (focused >= 0 && document.activeElement === node) {
      (buttons()[focused] ?? buttons().at(-1) ?? home).focus({ preventScroll: true });
    }
    focused = -1;
  }

  function failure(error) {
    const mayPass = !(error instanceof Refusal);
    if (mayPass) retries.add(reload);
    const retry = mayPass && button("Try again", () => [...retries].forEach((again) => again()));
    // Any other error comes of JSON that lacks what the server's would have.
    if (!(error instanceof Failure)) console.error(error);
    const message = error instanceof Failure ? error.message : NOT_OURS;
    return element("p", { className: "failure", role: "alert" }, element("span", {}, message), retry);
  }

  return function show(question, load) {
    const key = JSON.stringify(question);
    if (key === asked && !retries.has(reload)) return undefined;
    [asked, latestLoad] = [key, load];
    return reload();
  };
}
