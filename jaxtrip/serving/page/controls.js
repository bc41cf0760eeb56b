// Inputs that stand for one field of the address.

import { onChange, setFields } from "./address.js";
import { checkbox, element } from "./dom.js";

/** What an input holds. A date that is half typed, or out of range, is as good as none. */
export const valueOf = (input) => (input.validity.valid ? input.value.trim() : "");

export function switchFor(name, text) {
  const input = element("input", { onchange: () => setFields({ [name]: input.checked }) });
  onChange((state) => { input.checked = state[name]; });
  return checkbox(text, input);
}

export function inputFor(name, properties) {
  const input = element("input", { ...properties, oninput: () => setFields({ [name]: valueOf(input) }, input) });
  onChange((state) => {
    if (valueOf(input) !== state[name]) input.value = state[name];
  });
  return input;
}
