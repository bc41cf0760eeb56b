// "Where next?": joins the trip's editor to the panels that answer it.

import { current, onChange } from "../address.js";
import { combobox } from "../combobox.js";
import { switchFor } from "../controls.js";
import { $, button, element } from "../dom.js";
import { panel } from "../panel.js";
import { addStays } from "./changes.js";
import { startMap } from "./map.js";
import { findPlaces, nameOf, subtitleOf } from "./places.js";
import { loadPlans } from "./plans.js";
import { loadReasons } from "./reasons.js";
import { rulesOf, tripOf } from "./request.js";
import { ruleControls } from "./rules.js";
import { loadStays } from "./stays.js";
import { loadSuggestions } from "./suggestions.js";
import { whenAndWho } from "./when.js";

/** `inputs` is the reply of /v1/inputs. */
export function startTrips(inputs) {
  $("trips").hidden = false;
  const finder = combobox($("find"), {
    search: (query, signal) => findPlaces({ query }, signal),
    describe: (place) => [nameOf(place), element("small", {}, subtitleOf(place))],
    choose: (place) => addStays([place]),
    whenNone: (id) => button("Add it as an unknown place", () => {
      finder.clear();
      addStays([{ id }]);
    }, { className: "link" }),
  });
  $("rules").append(...ruleControls(inputs.groups));
  $("planning").append(switchFor("plan", "Plan three more stops"));

  const showStays = panel($("trip"), $("find"));
  const [showWhen, showNext, showPlans] = ["when", "next", "plans"].map((id) => panel($(id)));
  const showReasons = panel($("why"), $("next"));
  const drawMap = startMap($("map"), inputs.points);
  onChange((state) => {
    const [trip, rules] = [tripOf(state, inputs), rulesOf(state)];
    const isAsked = trip.stays.length > 0 || trip.history.length > 0;
    const ids = [state.past, state.stays].map((stays) => stays.map((stay) => stay.id));
    $("planning").hidden = !isAsked;
    showStays([ids, current.visit], (signal) => loadStays(state, inputs, signal));
    showWhen([ids, current.visit], async () => (isAsked ? whenAndWho(state, inputs) : []));
    showNext([trip, rules], (signal) => loadSuggestions(state, inputs, drawMap, signal));
    showReasons([trip, state.why], async (signal) => (isAsked && state.why ? loadReasons(state, inputs, signal) : []));
    showPlans([trip, rules, state.plan], async (signal) =>
      (isAsked && state.plan ? loadPlans(state, inputs, signal) : []));
  });
}
