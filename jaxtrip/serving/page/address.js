// All that the user has chosen is in the address, after the #. So it survives a reload, Back undoes
// a step, and a link shares it. Browsers do not send that part to a server or its logs.

const TEXTS = ["keep", "why", "market", "search", "hotel"];
const NUMBERS = ["min", "max"];
const SWITCHES = ["last", "unvisited", "plan"];
const listeners = [];
let typedIn = null;

/** `visit` counts the moves through the history, after which inputs must show other values. */
export const current = { state: read(location.hash), visit: 0 };

export function onChange(listener) {
  listeners.push(listener);
  listener(current.state);
}

/** Calls `change` on a copy of the state. A run of changes that are typed in one `input` is one step. */
export function update(change, input = null) {
  const state = structuredClone(current.state);
  change(state);
  const address = write(state);
  if (address === write(current.state)) return;
  history[input && input === typedIn ? "replaceState" : "pushState"](null, "", `#${address}`);
  typedIn = input;
  publish(state);
}

export const setFields = (fields, input) => update((state) => Object.assign(state, fields), input);

export const clearAll = () => setFields(read(""));

addEventListener("popstate", () => {
  typedIn = null;
  current.visit += 1;
  publish(read(location.hash));
});

function publish(state) {
  current.state = state;
  listeners.forEach((listener) => listener(state));
}

function read(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const actions = new Map([...given].filter(([name, id]) => id && ["click", "skip"].includes(name)).map(([action, id]) => [id, action]));
  const cells = (prefix) => new Map([...given]
    .filter(([name]) => name.startsWith(prefix))
    .map(([name, value]) => [name.slice(prefix.length), value]));
  const stays = (name) => given.getAll(name).filter(Boolean).map((id, n) => ({ id, cells: cells(`${name}.${n}.`) }));
  return {
    ...Object.fromEntries(TEXTS.map((name) => [name, given.get(name) ?? ""])),
    ...Object.fromEntries(NUMBERS.map((name) => [name, parseFloat(given.get(name)) >= 0 ? String(parseFloat(given.get(name))) : ""])),
    ...Object.fromEntries(SWITCHES.map((name) => [name, given.get(name) === "1"])),
    stays: stays("stay"),
    past: stays("past"),
    shared: cells("all."),
    next: cells("next."),
    seen: [...actions].map(([id, action]) => ({ action, id })),
    searched: given.getAll("searched"),
  };
}

function write(state) {
  const cells = (prefix, values) => [...values].map(([name, value]) => [prefix + name, value]);
  const stays = (name, list) => list.flatMap((stay, n) => [[name, stay.id], ...cells(`${name}.${n}.`, stay.cells)]);
  const pairs = [
    ...stays("past", state.past),
    ...stays("stay", state.stays),
    ...cells("all.", state.shared),
    ...cells("next.", state.next),
    ...SWITCHES.map((name) => [name, state[name] ? "1" : ""]),
    ...[...TEXTS, ...NUMBERS].map((name) => [name, state[name]]),
    ...state.searched.map((text) => ["searched", text]),
    ...state.seen.map(({ action, id }) => [action, id]),
  ];
  return String(new URLSearchParams(pairs.filter(([, value]) => value !== "")));
}
