// An input for each kind of column that a model may use.

import { update } from "../address.js";
import { valueOf } from "../controls.js";
import { element, labelled } from "../dom.js";

const DATE = { type: "date", min: "1900-01-01", max: "2199-12-31" };
const PROPERTIES = {
  checkin: DATE,
  checkout: DATE,
  date: DATE,
  time: { type: "datetime-local", min: `${DATE.min}T00:00`, max: `${DATE.max}T00:00`, step: "1" },
  number: { type: "number", step: "any" },
  category: { maxLength: 200, autocomplete: "off" },
  region: { maxLength: 200, autocomplete: "off", placeholder: "That of the place" },
};
const valueLists = new Map();

/** Such a column says when a stay is. The others say who travels, and how. */
export const isTiming = ({ kind }) => ["checkin", "checkout", "time"].includes(kind);

/** Such a column may be given once, for the whole trip. */
export const isShared = (column) => !isTiming(column) && column.kind !== "region";

export function titleOf({ name, kind }) {
  const words = name.replaceAll("_", " ");
  return { checkin: "Check-in", checkout: "Check-out" }[kind] ?? words[0].toUpperCase() + words.slice(1);
}

/** The inputs of some columns. `cellsOf(state)` is the map that they edit, and `owner` says whose it is. */
export function fields(columns, state, cellsOf, owner) {
  return columns.length > 0 && element("div", { className: "fields" }, columns.map((column) => {
    const input = element("input", {
      ...PROPERTIES[column.kind],
      ariaLabel: `${titleOf(column)} of ${owner}`,
      value: cellsOf(state).get(column.name) ?? "",
      oninput: () => update((changed) => cellsOf(changed).set(column.name, valueOf(input)), input),
    });
    if (column.values) input.setAttribute("list", valueList(column).id);
    return labelled(titleOf(column), input);
  }));
}

/** The same behind a summary. It is open if any of them is filled in. */
export function foldedFields(summary, columns, state, cellsOf, owner) {
  const open = columns.some(({ name }) => cellsOf(state).get(name));
  return columns.length > 0 &&
    element("details", { open }, element("summary", {}, summary), fields(columns, state, cellsOf, owner));
}

function valueList({ name, values }) {
  if (!valueLists.has(name)) {
    const options = values.map((value) => element("option", { value }));
    valueLists.set(name, document.body.appendChild(element("datalist", { id: `values-${valueLists.size}` }, options)));
  }
  return valueLists.get(name);
}
