// The hotels of a market. They are found by popularity, clicks or a search, and ranked by the session.

import { setFields } from "../address.js";
import { button, count, element, note } from "../dom.js";
import { Refusal, get, post } from "../server.js";
import { placesOf } from "../trips/places.js";
import { hotelCard } from "./card.js";
import { hotelsIn, hotelsOf, rulesOf } from "./catalogue.js";

const SHOWN = 9, CANDIDATES = 60, EVENTS = 200;
const NONE_KNOWN = "No hotels known here.";
const INVITATION = "Open or skip a hotel, and the list changes.";
const BY_TYPE = "This model goes by a traveller's bookings and party, so clicks hardly move its list.";
/** The last order shown, to say how far a click or a skip has moved each hotel. */
let before = { question: null, ids: [] };

/** Without a market of its own, the list is of the place of the trip's latest `stay`. */
export async function loadList(state, stay, models, signal) {
  const spellings = await spellingsOf(state, stay, signal);
  const heading = (place) => element("div", { className: "title" },
    element("h3", { id: "hotels-title" }, place ? `Hotels in ${place}` : "Hotels"),
    state.market !== "" && button("×", () => setFields({ market: "" }), { className: "remove", ariaLabel: "Leave this market" }));
  if (!models.clicks) return [heading(spellings.at(-1)), note(NONE_KNOWN, " To see some, serve a model of clicks with --hotels.")];
  const market = spellings.length ? (await get("v1/hotels/popular", { market: spellings, k: 1 }, signal)).results[0]?.market : null;
  if (market === undefined && models.clicks.markets) return [heading(spellings.at(-1)), note(NONE_KNOWN)];

  const events = state.seen.slice(-EVENTS).map(({ id, action }) => ({ item_id: id, action }));
  const found = await (state.search && models.concepts
    ? searched(state, market, models, signal)
    : retrieved(state, market, events, models.clicks, signal));
  const seen = new Set(state.seen.map(({ id }) => id));
  let hotels = found.hotels.filter(({ id }) => !seen.has(id));
  const isReranked = events.length > 0 && hotels.length > 0;
  if (isReranked) hotels = await reranked(hotels, market, events, signal);

  const question = JSON.stringify([market, state.search, state.min, state.max]);
  const earlier = before.question === question ? before.ids.filter((id) => !seen.has(id)) : [];
  before = { question, ids: hotels.map(({ id }) => id) };
  const climbed = (hotel, n) => (earlier.includes(hotel.id) ? earlier.indexOf(hotel.id) - n : 0);
  const clicks = state.seen.filter(({ action }) => action === "click").length;
  const order = isReranked ? `Ranked for ${count(clicks, "click")} and ${count(seen.size - clicks, "skip")}.` : found.order;
  return [
    heading(market),
    market === undefined && note(`${NONE_KNOWN} The model has no markets, so these are of anywhere.`),
    hotels.length > 0 && note(order, " ", models.clicks.method === "types" ? BY_TYPE : INVITATION),
    hotels.length === 0 && found.order && note(whyEmpty(state, found)),
    rulesOf(state, models.clicks).where.length > 0 && note("Any hotel without a price is left out."),
    found.notes.map((text) => note(text)),
    element("ol", { className: "cards" }, hotels.slice(0, SHOWN).map((hotel, n) =>
      hotelCard(hotel, { showsMarket: !market, climbed: climbed(hotel, n), maySkip: true }))),
  ];
}

/** The ways in which a hotel model may spell the place, with the one to show last. */
async function spellingsOf(state, stay, signal) {
  if (!stay) return state.market ? [state.market] : [];
  const [{ id, name, label, country }] = await placesOf([stay], signal);
  return [id, name && country && `${name}, ${country}`, label ?? name].filter(Boolean);
}

async function retrieved(state, market, events, model, signal) {
  const parameters = { market, k: CANDIDATES, ...rulesOf(state, model) };
  // Recommendations are of one market, so a list of everywhere begins from the popular.
  const reply = await ((market || !model.markets) && events.some(({ action }) => action === "click")
    ? post("v1/hotels/rank", { events, ...parameters }, signal)
    : get("v1/hotels/popular", parameters, signal));
  return { hotels: hotelsIn(reply, model), order: `The most ${model.method === "concepts" ? "reviewed" : "popular"} come first.`, notes: [] };
}

async function searched(state, market, { concepts: model, clicks }, signal) {
  const parameters = { concept: state.search, market: model.markets ? market : null, k: CANDIDATES, ...rulesOf(state, model) };
  const lacking = [market && !model.markets && "markets", (state.min || state.max) && !model.columns.price && "prices"].filter(Boolean);
  try {
    const reply = await get("v1/hotels/search", parameters, signal);
    await hotelsOf(reply.results.map(({ id }) => id), clicks, signal); // It may know more of them.
    // The cards say which are praised, and go on doing so when the order changes.
    const remarks = reply.notes.filter((text) => !text.startsWith("praised for"));
    const notes = [`Looking for: ${reply.concepts.join(", ")}.`, ...remarks.map(sentence)];
    if (lacking.length) notes.push(`The model of concepts has no ${lacking.join(" or ")}, so the search ignores them.`);
    return { hotels: hotelsIn(reply, model), order: "The most praised come first.", notes };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const cause = error.field === "market" ? "no reviews are known here" : error.message.replace(/^.*?answered: /, "");
    return { hotels: [], notes: [sentence(cause)] };
  }
}

/** Of a search's hotels, those that are praised stay ahead of the rest. */
async function reranked(hotels, market, events, signal) {
  const { results } = await post("v1/hotels/rank", { events, market, candidates: hotels.map(({ id }) => id) }, signal);
  const isPraised = (hotel) => hotel.praise > hotel.complaints;
  return results.map((row) => hotels.find(({ id }) => id === row.id)).sort((a, b) => isPraised(b) - isPraised(a));
}

function whyEmpty({ min, max, search, seen }, found) {
  if (found.hotels.length === CANDIDATES) return `You have seen the first ${CANDIDATES}.`;
  if (found.hotels.length || (seen.length && !min && !max && !search)) return "You have seen them all.";
  return min || max ? "No hotel here fits at these prices." : "No hotel here fits.";
}

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;
