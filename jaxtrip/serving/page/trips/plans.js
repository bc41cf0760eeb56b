// The likeliest ways to go on for three stops.

import { button, element, note, percent } from "../dom.js";
import { addStays } from "./changes.js";
import { nameOf, remember } from "./places.js";
import { askAbout, rulesOf } from "./request.js";

export async function loadPlans(state, inputs, signal) {
  const fields = { ...rulesOf(state), steps: 3, k: 3, repeats: !state.unvisited, exclude_current: true, last: undefined };
  const { plans } = await askAbout("v1/plan", state, inputs, fields, signal);
  return [
    element("ol", { className: "plans" }, plans.map(({ stops, probability }) => element("li", { className: "card" },
      button([
        element("strong", {}, stops.map(nameOf).join(" → ")),
        element("span", { className: "chance" }, percent(probability)),
      ], () => addStays(remember(stops)), { className: "pick" })))),
    note(plans.length ? "Each is the probability of all three, in order. Pick a plan to add it." : "These rules leave no three stops."),
    !state.unvisited && note("They may go back to a place, unless you hide those visited."),
    state.last && inputs.last && note("A plan does not take the next stop to be the last."),
  ];
}
