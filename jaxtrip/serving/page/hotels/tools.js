// The inputs that choose a market, a wish and a range of prices.

import { onChange, setFields, update } from "../address.js";
import { combobox } from "../combobox.js";
import { inputFor } from "../controls.js";
import { button, count, element, labelled } from "../dom.js";
import { get } from "../server.js";

const MATCHES = 8, EARLIER_SEARCHES = 5;
const BASES = { name: "", related: "related", popular: "popular" };

export function hotelTools({ clicks, concepts, queries }) {
  return [
    clicks?.markets > 0 && marketPicker(),
    queries && completer(),
    concepts && conceptSearch(),
    clicks?.columns.price && element("div", { className: "prices" },
      labelled("Price from", inputFor("min", { type: "number", min: "0", step: "any" })),
      labelled("Price up to", inputFor("max", { type: "number", min: "0", step: "any" }))),
  ].filter(Boolean);
}

export async function loadConcepts(signal) {
  const { results } = await get("v1/hotels/concepts", {}, signal);
  const chips = results.map(({ concept }) => button(concept, () =>
    update((state) => { state.search = state.search === concept ? "" : concept; }), { className: "chip" }));
  onChange(({ search }) => chips.forEach((chip) => { chip.ariaPressed = String(chip.textContent === search); }));
  return [element("details", {},
    element("summary", {}, `Or pick one of ${count(chips.length, "concept")}`), element("div", { className: "chips" }, chips))];
}

function finder(id, label, placeholder, behaviour) {
  const input = element("input", { id, placeholder });
  const field = element("div", { className: "finder" }, element("label", { htmlFor: id }, label), input);
  combobox(input, behaviour);
  return field;
}

const marketPicker = () => finder("market", "Pick a market", "Type, or press ↓", {
  search: async (query, signal) => (await get("v1/hotels/markets", { query, k: MATCHES }, signal)).results,
  describe: ({ market, hotels }) => [market, element("small", {}, count(hotels, "hotel"))],
  choose: ({ market }) => setFields({ market, hotel: "" }),
});

function completer() {
  let after = [];
  onChange((state) => { after = state.searched; });
  return finder("query", "Complete a query", "A place or a wish", {
    async search(query, signal) {
      const { results } = await get("v1/hotels/complete", { query, after, k: MATCHES }, signal);
      if (query && results.every(({ basis }) => basis === "popular")) return [];
      const isExact = ({ place }) => place.toLowerCase() === query.toLowerCase();
      return results.toSorted((a, b) => isExact(b) - isExact(a));
    },
    describe: ({ place, basis }) => [place, element("small", {}, BASES[basis])],
    choose: ({ place }) => setFields({ market: place, hotel: "", searched: [...new Set([...after, place])].slice(-EARLIER_SEARCHES) }),
  });
}

function conceptSearch() {
  const input = element("input", { id: "wish", type: "search", maxLength: 200, placeholder: "quiet, good for kids" });
  const search = () => setFields({ search: input.value.trim() });
  let shown;
  onChange((state) => {
    if (state.search !== shown) input.value = shown = state.search;
  });
  input.oninput = () => input.value || search();
  const onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  return element("form", { className: "wish", role: "search", onsubmit },
    labelled("Search by concept or words", input), element("button", {}, "Search"));
}
