// "Why this one?": how far each stay moves a suggestion, and what other travellers did.

import { setFields } from "../address.js";
import { $, button, element, note, percent } from "../dom.js";
import { nameOf, placesOf } from "./places.js";
import { askAbout } from "./request.js";

export async function loadReasons(state, inputs, signal) {
  const [place] = await placesOf([{ id: state.why }], signal);
  if (place.isUnknown) return [];
  const reply = await askAbout("v1/explain", state, inputs, { item: state.why }, signal);
  const headings = ["Stay", "Without it", "Trips from there that went here next"];
  const rows = reply.stays.map((stay) => [
    nameOf(stay),
    percent(stay.probability_without),
    `${stay.next.toLocaleString("en")} of ${stay.trips_went_on.toLocaleString("en")}`,
  ]);
  if (reply.history_effect !== undefined) rows.unshift(["Earlier trips", percent(reply.probability - reply.history_effect), ""]);
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  // It opens below the suggestions, which on a phone is out of sight.
  if (document.activeElement === $("why")) requestAnimationFrame(() => $("why").scrollIntoView({ block: "nearest" }));
  return [element("div", { className: "box" },
    element("div", { className: "title" },
      element("h3", {}, `Why ${nameOf(place)}?`),
      button("×", () => setFields({ why: "" }), { className: "remove", ariaLabel: "Close the reasons" })),
    element("p", {}, `It comes next with probability ${percent(reply.probability)}. The table has that probability with one stay left out.`),
    element("table", {}, row("th", headings), rows.map((cells) => row("td", cells))),
    note("This explains the model, and not why travellers choose."))];
}
