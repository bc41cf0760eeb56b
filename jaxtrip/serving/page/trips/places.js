// The places that the server has told of. The address has only their ids.

import { get } from "../server.js";

const IDS_AT_ONCE = 50;
const known = new Map();

export const nameOf = (place) => place.label ?? place.name ?? place.id;

/** What its name does not say already. */
export const subtitleOf = (place) =>
  [place.about, place.country].filter((text) => text && !nameOf(place).endsWith(`(${text})`)).join(" · ");

export const placeOf = (id) => known.get(id) ?? { id };

export function remember(places) {
  places.forEach((place) => known.set(place.id, place));
  return places;
}

export const findPlaces = async (parameters, signal) => remember((await get("v1/cities", parameters, signal)).cities);

/** The place of each stay. One that the model does not know is marked so. */
export async function placesOf(stays, signal) {
  const missing = [...new Set(stays.map((stay) => stay.id))].filter((id) => !known.has(id));
  while (missing.length) {
    const ids = missing.splice(0, IDS_AT_ONCE);
    await findPlaces({ id: ids }, signal);
    remember(ids.filter((id) => !known.has(id)).map((id) => ({ id, isUnknown: true })));
  }
  return stays.map((stay) => placeOf(stay.id));
}
