// One hotel in a list. Opening it is a click of the session.

import { update } from "../address.js";
import { $, announce, button, element } from "../dom.js";
import { nameOf } from "./catalogue.js";

export function hotelCard(hotel, { showsMarket = false, climbed = 0, maySkip = false } = {}) {
  const move = climbed !== 0 && element("span", { className: climbed > 0 ? "up" : "down" },
    `${climbed > 0 ? "▲ up" : "▼ down"} ${Math.abs(climbed)}`);
  return element("li", { className: "card" },
    button([
      element("strong", {}, nameOf(hotel)),
      element("small", {}, factsOf(hotel, showsMarket)),
      hotel.praise !== undefined && element("small", {},
        hotel.praise ? `Praised ${hotel.praise}×, criticised ${hotel.complaints}×` : "No review speaks of it"),
      typeof hotel.price === "number" && element("span", { className: "price" }, priceOf(hotel)),
    ], () => record("click", hotel, showsMarket), { className: "pick" }),
    maySkip && element("div", { className: "foot" },
      button("Skip", () => record("skip", hotel), { className: "link", ariaLabel: `Skip ${nameOf(hotel)}` }), move));
}

/** With the id, since the hotels of a chain share a name. */
export const factsOf = (hotel, showsMarket) => [
  showsMarket && hotel.market,
  hotel.type,
  hotel.stars && `${hotel.stars}★`,
  hotel.rating && `rated\u00a0${hotel.rating}`,
  hotel.name && `id\u00a0${hotel.id}`,
].filter(Boolean).join(" · ");

export const priceOf = (hotel) => `Price ${hotel.price.toLocaleString("en", { maximumFractionDigits: 2 })}`;

/** A click in a list of everywhere leads to the hotel's market, as a session's does. */
function record(action, hotel, entersMarket = false) {
  update((state) => {
    state.seen = [...state.seen.filter(({ id }) => id !== hotel.id), { action, id: hotel.id }];
    if (action === "click") state.hotel = hotel.id;
    if (entersMarket && hotel.market) state.market = hotel.market;
  });
  announce(`${action === "click" ? "Opened" : "Skipped"} ${nameOf(hotel)}.`);
  if (action === "click") $("hotel").focus();
}
