// "Where to stay?": joins the hotel tools to the panels that answer them.

import { onChange } from "../address.js";
import { $ } from "../dom.js";
import { panel } from "../panel.js";
import { inOrder } from "../trips/request.js";
import { loadList } from "./list.js";
import { loadOpened, loadSeen } from "./session.js";
import { hotelTools, loadConcepts } from "./tools.js";

/** `models` is the reply of /v1/hotels/inputs, and `trips` that of /v1/inputs, if there is one. */
export function startHotels(models, trips) {
  $("stay").hidden = false;
  $("hotel-tools").append(...hotelTools(models));
  if (models.concepts) panel($("concepts"))("once", loadConcepts);
  const showList = panel($("hotels"));
  const [showOpened, showSeen] = ["hotel", "seen"].map((id) => panel($(id), $("hotels")));
  onChange((state) => {
    const stay = trips && !state.market ? inOrder(state.stays, trips).at(-1) : undefined;
    // Without a model that knows them, any hotels in the address mean nothing.
    if (!models.clicks) state = { ...state, seen: [], hotel: "" };
    const { market, search, min, max, seen, searched, hotel } = state;
    $("hotel").hidden = !hotel;
    showList([stay?.id, market, search, min, max, seen], (signal) => loadList(state, stay, models, signal));
    showOpened([hotel, min, max], async (signal) => (hotel ? loadOpened(state, models, signal) : []));
    showSeen([seen, searched], (signal) => loadSeen(state, models, signal));
  });
}
