// The hotel that is open, with those that are like it, and all that was clicked or skipped.

import { setFields, update } from "../address.js";
import { $, button, element, note } from "../dom.js";
import { get } from "../server.js";
import { factsOf, hotelCard, priceOf } from "./card.js";
import { hotelsIn, hotelsOf, nameOf, rulesOf } from "./catalogue.js";

const SIMILAR = 4;

export async function loadOpened(state, { clicks }, signal) {
  const [hotel] = await hotelsOf([state.hotel], clicks, signal);
  const reply = await get("v1/hotels/similar", { hotel: hotel.id, k: SIMILAR, ...rulesOf(state, clicks) }, signal);
  const similar = hotelsIn(reply, clicks);
  const isKnown = !reply.unknown.includes(hotel.id);
  const close = () => {
    setFields({ hotel: "" });
    $("hotels").focus();
  };
  return [element("div", { className: "box" },
    element("div", { className: "title" },
      element("h3", {}, nameOf(hotel)),
      button("×", close, { className: "remove", ariaLabel: `Close ${nameOf(hotel)}` })),
    note([factsOf(hotel, true), typeof hotel.price === "number" && priceOf(hotel)].filter(Boolean).join(" · ")),
    element("h4", {}, isKnown ? "Similar hotels" : "Too little is known of it. These are popular"),
    element("ol", { className: "cards" }, similar.map((other) => hotelCard(other, { showsMarket: !isKnown }))),
    !similar.length && note(state.min || state.max ? "There are none at these prices." : "There are none."))];
}

export async function loadSeen({ seen, searched }, { clicks }, signal) {
  const hotels = await hotelsOf(seen.map(({ id }) => id), clicks, signal);
  const forget = (id) => update((state) => {
    state.seen = state.seen.filter((event) => event.id !== id);
    if (state.hotel === id) state.hotel = "";
  });
  const chips = seen.map(({ action, id }, n) => {
    const text = `${action === "click" ? "Clicked" : "Skipped"} ${nameOf(hotels[n])}`;
    return button(`${text} ×`, () => forget(id), { className: `chip ${action}`, ariaLabel: `Undo: ${text}` });
  });
  const searches = searched.map((place) => button(`Searched ${place} ×`,
    () => setFields({ searched: searched.filter((other) => other !== place) }),
    { className: "chip", ariaLabel: `Undo: Searched ${place}` }));
  const forgetAll = button("Forget them all", () => setFields({ seen: [], searched: [], hotel: "" }), { className: "link" });
  return seen.length || searched.length ? [element("div", { className: "chips" }, searches, chips, forgetAll)] : [];
}
