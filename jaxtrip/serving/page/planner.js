// Names and ids reach the page only as text nodes, so they stay text.

const SHOWN = 8;
const $ = (id) => document.getElementById(id);
const trip = [];
let matches = [];
let selected = 0;
let searching = Promise.resolve();

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const label = (place) => place.name ?? place.id;

async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) });
  const content = await reply.json();
  if (!reply.ok) throw new Error(content.detail[0].message ?? content.detail);
  return content;
}

/** Gives `work` a way to tell whether a later call has overtaken it, and shows its failure. */
function latestOnly(work) {
  let calls = 0;
  return () => {
    const own = ++calls;
    return work(() => own === calls).catch((error) => {
      $("status").textContent = `The server could not answer: ${error.message}`;
    });
  };
}

const served = await ask("healthz");
const k = Math.min(SHOWN, served.largest_k);

function cityCard(city) {
  const card = element("button", { className: "card", onclick: () => add(city) },
    element("strong", {}, label(city)), element("small", {}, city.country ?? ""));
  if (city.probability !== undefined) {
    card.append(
      element("span", { className: "chance" }, `${(100 * city.probability).toFixed(1)}%`),
      element("progress", { value: city.probability, ariaHidden: "true" }));
  }
  return element("li", {}, card);
}

const showNext = latestOnly(async (isLatest) => {
  const stays = trip.map((city) => ({ [served.item_column]: city.id }));
  const cities = trip.length
    ? (await ask("v1/next", { stays, k })).recommendations
    : (await ask(`v1/cities?k=${k}`)).cities;
  if (!isLatest()) return;
  const hadFocus = $("next").contains(document.activeElement);
  $("next-title").textContent = trip.length ? `After ${label(trip.at(-1))}` : "Popular places to start";
  $("next").replaceChildren(...cities.map(cityCard));
  if (hadFocus) $("next").querySelector("button").focus();
});

const showHotels = latestOnly(async (isLatest) => {
  const city = trip.at(-1);
  let hotels = [];
  if (city && served.hotels.some((method) => method !== "queries")) {
    const spellings = [city.id, label(city), `${label(city)}, ${city.country}`];
    const query = new URLSearchParams([...spellings.map((own) => ["market", own]), ["k", 4]]);
    hotels = (await ask(`v1/hotels/popular?${query}`)).results;
  }
  if (!isLatest()) return;
  $("stay").hidden = !hotels.length;
  $("stay-title").textContent = city ? `Hotels in ${label(city)}` : "";
  $("hotels").replaceChildren(...hotels.map((hotel) => element("li", { className: "card" },
    element("strong", {}, hotel.name ?? `Hotel ${hotel.id}`),
    element("small", {}, `In ${hotel.score.toLocaleString("en")} sessions`))));
});

function changed(message) {
  $("status").textContent = message;
  $("clear").hidden = !trip.length;
  $("trip").replaceChildren(...trip.map((city, place) => element("li", {},
    element("span", {}, label(city)),
    element("button", { ariaLabel: `Remove ${label(city)}`, onclick: () => remove(place, 1) }, "×"))));
  showNext();
  showHotels();
}

function add(city) {
  trip.push(city);
  changed(`Added ${label(city)}.`);
}

function remove(place, count) {
  changed(`Removed ${trip.splice(place, count).map(label).join(", ")}.`);
  $("find").focus();
}

function showMatches(cities, place = 0) {
  [matches, selected] = [cities, place];
  $("matches").hidden = !cities.length;
  $("matches").replaceChildren(...cities.map((city, own) => element("li", {
    id: `match-${own}`,
    role: "option",
    ariaSelected: String(own === place),
    onmousedown: (event) => { event.preventDefault(); choose(city); },
  }, label(city), element("small", {}, city.country ?? ""))));
  $("find").ariaExpanded = String(cities.length > 0);
  $("find").setAttribute("aria-activedescendant", cities.length ? `match-${place}` : "");
}

const find = latestOnly(async (isLatest) => {
  const query = $("find").value.trim();
  const cities = query ? (await ask(`v1/cities?${new URLSearchParams({ query })}`)).cities : [];
  if (!isLatest()) return;
  showMatches(cities);
  if (query) $("status").textContent = cities.length ? "" : `No city matches “${query}”.`;
});

function choose(city) {
  $("find").value = "";
  find();
  add(city);
}

$("find").oninput = () => { searching = find(); };
$("find").onblur = () => showMatches([]);
$("find").onkeydown = async (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) event.preventDefault();
  await searching; // A quick typist's Enter is for the matches still on their way.
  if (event.key === "Escape") showMatches([]);
  if (step && matches.length) showMatches(matches, (selected + step + matches.length) % matches.length);
  if (event.key === "Enter" && matches.length) choose(matches[selected]);
};
$("clear").onclick = () => remove(0, trip.length);
$("demo").hidden = !served.demo;
if (served.item_column) {
  changed("");
} else {
  $("find").disabled = true;
  $("status").textContent = "This server has only hotel models. Start it with --workdir to plan trips.";
}
