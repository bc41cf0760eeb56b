// Asks what is served, and starts the parts of the page that it allows.

import { $, ignoreRepeatedPresses } from "./dom.js";
import { startHotels } from "./hotels/index.js";
import { panel } from "./panel.js";
import { get } from "./server.js";
import { startTrips } from "./trips/index.js";

ignoreRepeatedPresses();
panel($("start"))("once", async (signal) => {
  const served = await get("healthz", {}, signal);
  const [trips, hotels] = await Promise.all([
    served.item_column ? get("v1/inputs", {}, signal) : null,
    served.hotels.length ? get("v1/hotels/inputs", {}, signal) : {},
  ]);
  const generated = new Set(served.models.filter((model) => model.generated).map((model) => model.kind));
  $("demo").textContent = generated.size ? `Generated data: these ${[...generated].join(" and ")} are made up.` : "";
  if (trips) startTrips({ ...trips, largestK: served.largest_k });
  startHotels(hotels, trips);
  return [];
});
