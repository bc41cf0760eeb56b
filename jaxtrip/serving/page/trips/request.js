// Turns the page's state into requests, as `predict` would read the same trip from a table.

import { Refusal, post } from "../server.js";
import { isShared, titleOf } from "./fields.js";

export function tripOf(state, inputs) {
  const record = (cells, columns) => Object.fromEntries(columns
    .map((column) => [column.name, cells.get(column.name) || (isShared(column) && state.shared.get(column.name))])
    .filter(([, value]) => value));
  const stay = ({ id, cells }) => ({ [inputs.item]: id, ...record(cells, inputs.columns) });
  return {
    stays: state.stays.map(stay),
    history: inputs.history ? state.past.map(stay) : [],
    next: record(state.next, inputs.columns.filter((column) => column.of_next)),
    last: inputs.last && state.last ? true : undefined,
  };
}

export const rulesOf = (state) => ({ exclude_visited: state.unvisited, where: state.keep ? [state.keep] : [] });

/** The stays as the model takes them: by their dates, if all have one. */
export function inOrder(stays, inputs) {
  const start = inputs.columns.find(({ kind }) => kind === "checkin" || kind === "time");
  const dated = stays.map((stay) => [stay.cells.get(start?.name), stay]);
  if (!dated.every(([date]) => date)) return stays;
  return dated.sort(([a], [b]) => (a > b) - (a < b)).map(([, stay]) => stay);
}

/** Posts the trip with some further fields. A refusal names the input at fault as the page does. */
export async function askAbout(path, state, inputs, fields, signal) {
  try {
    return await post(path, { ...tripOf(state, inputs), ...fields }, signal);
  } catch (error) {
    if (error instanceof Refusal) error.message = inPagesWords(error, inputs);
    throw error;
  }
}

function inPagesWords({ field, message }, inputs) {
  const [, list, index, name] = field.match(/^(stays|history|next)\.(?:(\d+)\.)?(.+)/) ?? [];
  const column = inputs.columns.find((column) => column.name === name);
  const stay = { stays: `Stay ${Number(index) + 1}`, history: `Earlier stay ${Number(index) + 1}`, next: "The next stop" };
  if (name === inputs.item) return `${stay[list]} has an id that means "no place". Remove it.`;
  if (field === "where") return "The place to keep to is not known. Choose another.";
  if (!column) return message.includes(field) ? message : `${field}: ${message}`;
  return `${stay[list]}: ${message.replace(field, titleOf(column).toLowerCase())}.`;
}
