// What is known of the next stop, and of the traveller.

import { setFields } from "../address.js";
import { checkbox, element, note } from "../dom.js";
import { fields, foldedFields, isShared, isTiming } from "./fields.js";

export function whenAndWho(state, inputs) {
  const ofNext = inputs.columns.filter((column) => column.of_next);
  const ofTrip = inputs.columns.filter(isShared);
  const last = element("input", { checked: state.last, onchange: () => setFields({ last: last.checked }) });
  const next = (state) => state.next;
  const isWide = matchMedia("(min-width: 56rem)").matches; // Otherwise it stands before the suggestions.
  return [
    (ofNext.length > 0 || inputs.last) && [
      element("h3", {}, "The next stop"),
      element("div", { className: "box" },
        fields(ofNext.filter(isTiming), state, next, "the next stop"),
        inputs.last && checkbox("This is my last stop", last),
        foldedFields("Details", ofNext.filter((column) => !isTiming(column)), state, next, "the next stop")),
    ],
    ofTrip.length > 0 && element("details", { className: "who", open: isWide || state.shared.size > 0 },
      element("summary", {}, "Who travels"),
      element("div", { className: "box" }, fields(ofTrip, state, (state) => state.shared, "the whole trip")),
      note("All of this is optional. It holds for every stay whose details do not say otherwise.")),
  ];
}
