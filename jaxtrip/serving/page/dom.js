// Builds elements. Names and ids reach the page only as text nodes, so they stay text.

export const $ = (id) => document.getElementById(id);

/** Children may be nested lists. Those that are false, null or undefined are left out. */
export const present = (children) => children.flat(Infinity).filter((child) => (child ?? false) !== false);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...present(children));
  return node;
}

export const note = (...text) => element("p", { className: "note" }, text);

export const button = (text, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, text);

export const labelled = (text, input) =>
  element("label", { className: "field" }, element("span", {}, text), input);

export const checkbox = (text, input) =>
  element("label", { className: "check" }, Object.assign(input, { type: "checkbox" }), text);

/** Tells a screen reader what has just happened. */
export function announce(message) {
  $("status").textContent = message;
}

export function percent(share) {
  if (share < 0.00001) return "<0.001%";
  return `${share < 0.0005 ? (100 * share).toPrecision(1) : (100 * share).toFixed(1)}%`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** A first press changes what is under the pointer, so a double click or a held Enter counts once. */
export function ignoreRepeatedPresses() {
  const ignore = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  const isAction = (event) => event.target.closest("button, summary, [role=option], .stop");
  addEventListener("click", (event) => event.detail > 1 && isAction(event) && ignore(event), true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), true);
}
