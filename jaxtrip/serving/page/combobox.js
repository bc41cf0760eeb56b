// A text input with a list of matches, by keyboard or pointer.

import { element, note } from "./dom.js";
import { PATIENCE_MS, panel } from "./panel.js";

/**
 * `search(text, signal)` gives the matches, `describe(match)` the children of an option, and
 * `choose(match)` takes one. `whenNone(text)` may say more than that nothing matches.
 */
export function combobox(input, { search, describe, choose, whenNone = () => null }) {
  const list = element("ul", { id: `${input.id}-matches`, role: "listbox", ariaLabel: "Matches", hidden: true });
  const messages = element("div", { role: "status" });
  const showMessage = panel(messages, input);
  let matches = [], selected = 0, searches = 0, searching, isSearching = false;

  function open(found, index = 0) {
    [matches, selected] = [found, index];
    list.hidden = !found.length;
    list.replaceChildren(...found.map((match, n) => element("li", {
      id: `${list.id}-${n}`,
      role: "option",
      ariaSelected: String(n === index),
      onclick: () => take(match),
    }, describe(match))));
    input.ariaExpanded = String(found.length > 0);
    input.setAttribute("aria-activedescendant", found.length ? `${list.id}-${index}` : "");
  }

  function look({ evenIfEmpty = false } = {}) {
    const text = input.value.trim();
    let found = [];
    searching = showMessage(++searches, async (signal) => {
      const slow = setTimeout(() => signal.aborted || open([]), PATIENCE_MS);
      isSearching = true;
      try {
        if (text || evenIfEmpty) found = await search(text, signal);
      } finally {
        clearTimeout(slow);
        if (!signal.aborted) {
          isSearching = false;
          open(document.activeElement === input ? found : []);
        }
      }
      return text && !found.length ? [note(`Nothing matches “${text}”. `, whenNone(text))] : [];
    }).then(() => found);
  }

  function take(match) {
    clear();
    choose(match);
  }

  function clear() {
    input.value = "";
    open([]);
    look();
  }

  async function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || ["Enter", "Escape"].includes(event.key))) return;
    event.preventDefault();
    if (isSearching) { // A quick typist's key is for the matches still on their way.
      const [typed, found] = [input.value, await searching];
      if (input.value !== typed || !found.length) return;
      if (event.key === "Enter" && !matches.length) open(found); // The focus has moved on since.
    }
    if (event.key === "Escape") open([]);
    else if (!matches.length) look({ evenIfEmpty: Boolean(step) });
    else if (step) open(matches, (selected + step + matches.length) % matches.length);
    else take(matches[selected]);
  }

  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", autocomplete: "off", maxLength: 200, onkeydown });
  input.setAttribute("aria-controls", list.id);
  input.oninput = () => look();
  input.onfocus = () => input.value && look();
  input.onclick = () => input.value && list.hidden && look();
  input.onblur = () => open([]);
  list.onmousedown = (event) => event.preventDefault(); // Or the input would lose its focus first.
  input.after(list, messages);
  open([]);
  return { clear };
}
