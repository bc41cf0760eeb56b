// The trip so far and any earlier ones, with each stay's dates and details.

import { button, element, note } from "../dom.js";
import { beginNextTrip, removeStay, startAgain } from "./changes.js";
import { fields, foldedFields, isTiming } from "./fields.js";
import { nameOf, placeOf, placesOf, subtitleOf } from "./places.js";

export async function loadStays(state, inputs, signal) {
  const past = inputs.history ? state.past : [];
  await placesOf([...past, ...state.stays], signal);
  const list = (name, noun) => element("ol", { id: name, className: "stays" },
    state[name].map((_, index) => stayRow(state, inputs, name, index, `${noun} ${index + 1}`)));
  const hasStays = state.stays.length > 0;
  return [
    past.length > 0 && [element("h3", {}, "Earlier trips"), list("past", "earlier stay")],
    element("h3", {}, "Your trip"),
    hasStays ? list("stays", "stay") : note("No places yet. Add one above, or pick a suggestion."),
    element("div", { className: "row" },
      hasStays && inputs.history && button("Remember it, and begin the next trip", beginNextTrip, { className: "link" }),
      (hasStays || past.length > 0) && button("Start again", startAgain, { className: "link" })),
  ];
}

function stayRow(state, inputs, list, index, owner) {
  const place = placeOf(state[list][index].id);
  const cellsOf = (state) => state[list][index].cells;
  return element("li", { className: "box" },
    element("div", { className: "title" },
      element("p", {}, element("strong", {}, nameOf(place)), " ",
        element("small", {}, place.isUnknown ? "unknown to the model" : subtitleOf(place))),
      button("×", () => removeStay(list, index), { className: "remove", ariaLabel: `Remove ${nameOf(place)}` })),
    fields(inputs.columns.filter(isTiming), state, cellsOf, owner),
    foldedFields("Details", inputs.columns.filter((column) => !isTiming(column)), state, cellsOf, owner));
}
