// Finds room on the map for the places' names.

const LETTER_WIDTH = 6.8, LINE_HEIGHT = 14, LONGEST_NAME = 18;
const DIRECTIONS = [[1, 0], [-1, 0], [0, -1], [0, 1], [0.7, -0.7], [-0.7, -0.7], [0.7, 0.7], [-0.7, 0.7]];
const GAPS = [3, 16, 32];

/**
 * For each of the `marks` in turn, with its name, centre and radius: the nearest spot that covers no
 * mark and no label. One that is not right beside its mark has a line to it.
 */
export function placeLabels(marks, width, height) {
  const taken = [];
  const isFree = ({ x, y, across, down }) =>
    x > across && x < width - across && y > down && y < height - down &&
    taken.every((other) => Math.abs(x - other.x) > across + other.across || Math.abs(y - other.y) > down + other.down) &&
    marks.every(({ centre: [cx, cy], radius }) =>
      Math.hypot(Math.max(Math.abs(x - cx) - across, 0), Math.max(Math.abs(y - cy) - down, 0)) > radius);

  return marks.flatMap(({ name, centre: [cx, cy], radius }) => {
    const text = shortened(name);
    const [across, down] = [text.length * LETTER_WIDTH / 2, LINE_HEIGHT / 2];
    const label = GAPS.flatMap((gap) => DIRECTIONS.map(([right, below]) => {
      const at = (distance) => [cx + right * distance, cy + below * distance];
      const [x, y] = at(radius + gap);
      const line = gap > GAPS[0] && [at(radius), [x, y]];
      return { text, line, across, down, x: x + Math.sign(right) * across, y: y + Math.sign(below) * down };
    })).find(isFree);
    if (label) taken.push(label);
    return label ?? [];
  });
}

/** What tells namesakes apart is in brackets at the end, and is kept. */
function shortened(name) {
  const [, start, ending = ""] = name.match(/^(.*?)( \([^(]{1,14}\))?$/s);
  return start.length > LONGEST_NAME ? `${start.slice(0, LONGEST_NAME - 1).trim()}…${ending}` : name;
}
