// From latitudes and longitudes to a map's pixels.

const KM_PER_DEGREE = 111.2;
const LEAST_DEGREES = 0.003;

/** Fits the `points`, each [latitude, longitude], into a box. The map is true to scale at its middle. */
export function fit(points, width, height, margin) {
  const { middle: centre, span: across } = shortestArc(points.map(([, longitude]) => longitude));
  const latitudes = points.map(([latitude]) => latitude);
  const [south, north] = [Math.min(...latitudes), Math.max(...latitudes)];
  const middle = (south + north) / 2;
  const narrowing = Math.max(Math.cos(middle * Math.PI / 180), 0.1);
  const pixelsPerDegree = Math.min(
    (width - 2 * margin) / Math.max(across * narrowing, LEAST_DEGREES),
    (height - 2 * margin) / Math.max(north - south, LEAST_DEGREES));
  return {
    pixelsPerKm: pixelsPerDegree / KM_PER_DEGREE,
    project: ([latitude, longitude]) => [
      width / 2 + (((longitude - centre + 900) % 360) - 180) * narrowing * pixelsPerDegree,
      height / 2 - (latitude - middle) * pixelsPerDegree,
    ],
  };
}

/** The circle but for its widest gap, so that a trip across the date line stays in one piece. */
function shortestArc(longitudes) {
  const sorted = longitudes.toSorted((a, b) => a - b);
  const gaps = sorted.map((longitude, n) => longitude - (n ? sorted[n - 1] : sorted.at(-1) - 360));
  const widest = Math.max(...gaps);
  const span = 360 - widest;
  return { middle: sorted[gaps.indexOf(widest)] + span / 2, span };
}
