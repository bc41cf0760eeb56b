// The route and the suggestions, among the other places. It needs no tiles, and so no network.

import { count, note, percent, present } from "../dom.js";
import { addStays } from "./changes.js";
import { nameOf } from "./places.js";
import { fit } from "./projection.js";

const MARGIN = 40, LARGEST_RADIUS = 24, STAY_RADIUS = 9;
const LETTER_WIDTH = 6.8, LINE_HEIGHT = 14, LONGEST_LABEL = 18;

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

  const numbers = Map.groupBy(route.keys(), (n) => route[n].id);
  const visited = [...new Map(stays.map((place) => [place.id, place])).values()];
  const marks = [...visited.toReversed(), ...offered.filter(({ id }) => !numbers.has(id))].map((place) => ({
    text: nameOf(place),
    centre: at(place),
    radius: Math.max(numbers.has(place.id) ? STAY_RADIUS : 0, ...offered.filter(({ id }) => id === place.id).map(radiusOf)),
  }));
  const unmapped = route.length + suggestions.length - stays.length - offered.length;
  return [
    shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "A map of the trip and the suggestions" },
      shape("path", { class: "others", d: background.map((point) => `M${project(point)}h0`).join("") }),
      shape("polyline", { class: "route", points: stays.map(at).join(" ") }),
      offered.map((place) => Object.assign(
        circle("stop", at(place), radiusOf(place), [nameOf(place), place.probability && percent(place.probability)]),
        { onclick: () => addStays([place]) })),
      visited.map((place) => [
        circle("stay", at(place), STAY_RADIUS, [nameOf(place)]),
        text("number", at(place), numbers.get(place.id).at(-1) + 1),
      ]),
      labels(marks, width, height),
      scaleBar(pixelsPerKm, height)),
    note(
      highest > 0 ? "Numbers are the stays. A circle's area follows a suggestion's probability. " : "",
      "Grey dots are other places.",
      unmapped > 0 && ` Not shown, for lack of coordinates: ${count(unmapped, "place")}.`),
  ];
}

/** Each takes the first side of its mark that is free. If none is, it shows only on hovering. */
function labels(marks, width, height) {
  const taken = marks.map(({ centre: [x, y] }) => ({ x, y, across: STAY_RADIUS - 2, down: STAY_RADIUS - 2 }));
  return marks.map(({ text: name, centre: [x, y], radius }) => {
    const short = shortened(name);
    const [across, down] = [short.length * LETTER_WIDTH / 2, LINE_HEIGHT / 2];
    const [dx, dy] = [radius + across + 3, radius + down + 1];
    const box = [[dx, 0], [-dx, 0], [0, -dy], [0, dy]]
      .map(([right, below]) => ({ x: x + right, y: y + below, across, down }))
      .find((box) => box.x > across && box.x < width - across && box.y > down && box.y < height - down &&
        taken.every((other) => Math.abs(box.x - other.x) > across + other.across || Math.abs(box.y - other.y) > down + other.down));
    if (box) taken.push(box);
    return box && text("name", [box.x, box.y], short);
  });
}

/** What tells namesakes apart is in brackets at the end, and is kept. */
function shortened(name) {
  const [, start, ending = ""] = name.match(/^(.*?)( \([^(]{1,14}\))?$/s);
  return start.length > LONGEST_LABEL ? `${start.slice(0, LONGEST_LABEL - 1).trim()}…${ending}` : name;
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
