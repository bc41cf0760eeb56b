// The likeliest next places or, for an empty trip, the most visited.

import { setFields } from "../address.js";
import { $, button, element, note, percent } from "../dom.js";
import { addStays } from "./changes.js";
import { findPlaces, nameOf, placesOf, remember, subtitleOf } from "./places.js";
import { askAbout, inOrder, rulesOf, tripOf } from "./request.js";

const SHOWN = 8;

export async function loadSuggestions(state, inputs, drawMap, signal) {
  drawMap(null);
  const stays = inOrder(state.stays, inputs);
  const isAsked = stays.length > 0 || tripOf(state, inputs).history.length > 0;
  const [k, rules] = [Math.min(SHOWN, inputs.largestK), rulesOf(state)];
  const route = await placesOf(stays, signal);
  const reply = isAsked
    ? await askAbout("v1/next", state, inputs, { k, ...rules }, signal)
    : { recommendations: await findPlaces({ k, where: rules.where }, signal), unknown: {}, ignored: [] };
  const places = remember(reply.recommendations);
  drawMap({ route: route.map((place, n) => ({ ...place, number: state.stays.indexOf(stays[n]) + 1 })), suggestions: places });

  const title = route.length ? `After ${nameOf(route.at(-1))}` : isAsked ? "Where the next trip begins" : "Popular places to start";
  return [
    element("h3", { id: "next-title" }, title),
    element("ol", { className: "cards" }, places.map((place) => card(place, isAsked))),
    !places.length && note("These rules leave no place."),
    stays.some((stay, n) => stay !== state.stays[n]) && note("The stays are taken in the order of their dates."),
    Object.entries(reply.unknown).map(([column, values]) => note(`The model has never seen ${column} ${values.join(", ")}.`)),
    reply.ignored.length > 0 && note(`Not used: ${reply.ignored.join(", ")}.`),
  ];
}

function card(place, isAsked) {
  const explain = () => {
    setFields({ why: place.id });
    $("why").focus();
  };
  return element("li", { className: "card" },
    button([
      element("strong", {}, nameOf(place)),
      element("small", {}, subtitleOf(place)),
      isAsked && element("span", { className: "chance" }, percent(place.probability)),
      isAsked && element("progress", { value: place.probability, ariaHidden: "true" }),
    ], () => addStays([place]), { className: "pick" }),
    isAsked && button("Why this one?", explain, { className: "link", ariaLabel: `Why this one? ${nameOf(place)}` }));
}
