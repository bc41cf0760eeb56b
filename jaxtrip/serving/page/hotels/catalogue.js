// The hotels that the server has told of, and the rules by which to ask for more.

import { get } from "../server.js";

const IDS_AT_ONCE = 50;
const known = new Map();

export const nameOf = (hotel) => hotel.name ?? `Hotel ${hotel.id}`;

/** The columns to show and the range of prices, as far as this model has them. */
export function rulesOf({ min, max }, model) {
  const where = model.columns.price ? [min && `price>=${min}`, max && `price<=${max}`].filter(Boolean) : [];
  return { where, columns: Object.values(model.columns) };
}

/** A reply's hotels, each with all that is known of it by now. */
export function hotelsIn({ results }, model) {
  return results.map((row) => {
    const before = known.get(row.id) ?? {};
    const facts = Object.entries(model.columns).map(([role, column]) => [role, row[role] ?? row[column] ?? before[role]]);
    known.set(row.id, { ...before, id: row.id, name: row.name ?? before.name, market: row.market ?? before.market, ...Object.fromEntries(facts) });
    return { ...row, ...known.get(row.id) };
  });
}

/** The address has only ids. */
export async function hotelsOf(ids, model, signal) {
  const missing = [...new Set(ids)].filter((id) => !known.has(id));
  while (missing.length) {
    const parameters = { candidates: missing.splice(0, IDS_AT_ONCE), k: IDS_AT_ONCE, ...rulesOf({}, model) };
    hotelsIn(await get("v1/hotels/popular", parameters, signal), model);
  }
  return ids.map((id) => known.get(id) ?? { id });
}
