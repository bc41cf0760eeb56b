// The route and the suggestions, among the other places. It needs no tiles, and so no network.

import { count, note, percent, present } from "../dom.js";
import { addStays } from "./changes.js";
import { placeLabels } from "./labels.js";
import { nameOf } from "./places.js";
import { fit } from "./projection.js";

const MARGIN = 40, LARGEST_RADIUS = 24, STAY_RADIUS = 9;

const pointOf = (place) => [place.latitude, place.longitude];
const isMapped = (place) => place.latitude !== undefined;

/** Returns `draw({ route, suggestions })`. With null, the map waits for the next answer. */
export function startMap(node, background) {
  node.hidden = !background.length;
  let shown = null, drawnWidth = 0;
  const redraw = () => {
    drawnWidth = node.clientWidth;
    node.replaceChildren(...present(picture(shown, background, drawnWidth)));
  };
  new ResizeObserver(() => shown && node.clientWidth !== drawnWidth && requestAnimationFrame(() => shown && redraw())).observe(node);
  return (answer) => {
    shown = answer;
    node.inert = !answer;
    if (answer && !node.hidden) redraw();
  };
}

function picture({ route, suggestions }, background, width) {
  const height = Math.round(Math.min(Math.max(0.55 * width, 280), 400));
  const [stays, offered] = [route.filter(isMapped), suggestions.filter(isMapped)];
  const inView = stays.length && stays.length + offered.length > 1 ? [...stays, ...offered].map(pointOf) : background;
  const { project, pixelsPerKm } = fit(inView, width, height, MARGIN);
  const at = (place) => project(pointOf(place));
  const highest = Math.max(...offered.map((place) => place.probability ?? 0));
  const radiusOf = ({ probability }) => (probability ? Math.max(LARGEST_RADIUS * Math.sqrt(probability / highest), 3) : 6);

  const visits = [...Map.groupBy(stays, (place) => place.id).values()];
  const numbersOf = (visit) => (visit.length > 2 ? "…" : visit.map((place) => place.number).join(","));
  const stayRadius = (visit) => STAY_RADIUS + (visit.length > 1 ? 3 : 0);
  const byImportance = [offered.slice(0, 1), stays.slice(-1), offered.slice(0, 3), stays, offered].flat();
  const marks = [...Map.groupBy(byImportance, (place) => place.id).values()].map((same) => ({
    name: nameOf(same[0]),
    centre: at(same[0]),
    radius: Math.max(...same.map((place) => (place.number ? STAY_RADIUS + 2 : radiusOf(place)))),
  }));
  const unmapped = route.length + suggestions.length - stays.length - offered.length;
  return [
    shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "A map of the trip and the suggestions" },
      shape("path", { class: "others", d: background.map((point) => `M${project(point)}h0`).join("") }),
      shape("polyline", { class: "route", points: stays.map(at).join(" ") }),
      offered.map((place) => Object.assign(
        circle("stop", at(place), radiusOf(place), [nameOf(place), place.probability && percent(place.probability)]),
        { onclick: () => addStays([place]) })),
      visits.map((visit) => [
        circle("stay", at(visit[0]), stayRadius(visit), [nameOf(visit[0])]),
        text("number", at(visit[0]), numbersOf(visit)),
      ]),
      placeLabels(marks, width, height).map((label) => [
        label.line && shape("polyline", { class: "leader", points: label.line.join(" ") }),
        text("name", [label.x, label.y], label.text),
      ]),
      scaleBar(pixelsPerKm, height)),
    note(
      highest > 0 ? "Numbers are the stays. A circle's area follows a suggestion's probability. " : "",
      "Grey dots are other places.",
      unmapped > 0 && ` Not shown, for lack of coordinates: ${count(unmapped, "place")}.`),
  ];
}

function scaleBar(pixelsPerKm, height) {
  const power = 10 ** Math.floor(Math.log10(90 / pixelsPerKm));
  const km = [5, 2, 1].map((step) => step * power).find((km) => km * pixelsPerKm <= 90);
  return [
    shape("path", { class: "scale", d: `M12 ${height - 14}v4h${km * pixelsPerKm}v-4` }),
    text("distance", [14, height - 22], `${km.toLocaleString("en")} km`),
  ];
}

const circle = (kind, [cx, cy], r, title) =>
  shape("circle", { class: kind, cx, cy, r }, shape("title", {}, title.filter(Boolean).join(", ")));

const text = (kind, [x, y], words) => shape("text", { class: kind, x, y }, words);

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...present(children));
  return node;
}
