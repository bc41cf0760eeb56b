// The ways in which a trip changes.

import { clearAll, update } from "../address.js";
import { announce } from "../dom.js";
import { nameOf, placeOf } from "./places.js";

/** What was said of the next stay now belongs to the first of these, and the hotels follow the trip. */
export function addStays(places) {
  update((state) => {
    state.stays.push(...places.map(({ id }, n) => ({ id, cells: n ? new Map() : state.next })));
    Object.assign(state, { next: new Map(), last: false, why: "", market: "", hotel: "" });
  });
  announce(`Added ${places.map(nameOf).join(", ")}.`);
}

/** `list` is "stays" or "past". */
export function removeStay(list, index) {
  update((state) => {
    const [{ id }] = state[list].splice(index, 1);
    Object.assign(state, { why: "", hotel: "" }, state.stays.length ? {} : noTrip());
    announce(`Removed ${nameOf(placeOf(id))}.`);
  });
}

const noTrip = () => ({ stays: [], next: new Map(), last: false, why: "", plan: false, hotel: "" });

export function beginNextTrip() {
  update((state) => Object.assign(state, { past: [...state.past, ...state.stays] }, noTrip()));
  announce("The trip is now among the earlier ones.");
}

export function startAgain() {
  clearAll();
  announce("The trip is empty.");
}
