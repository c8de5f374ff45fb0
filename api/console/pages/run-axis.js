// The waterfall's time axis. A long stretch in which no step starts or ends is drawn short, or an hour's wait for an
// approval would leave no room for the rest.

const SHORTEST_LULL_MS = 10_000;
/** Of the whole run, which allows at most five lulls. */
const LEAST_LULL_SHARE = 0.2;
/** A lull's width, beside that of all the rest. */
const LULL_WIDTH = 0.3;

/** When the run and its steps started and ended, in order. @param {Run} run */
export function momentsOf({ created_at, steps }) {
  const times = [created_at, ...steps.flatMap((step) => [step.started_at, step.ended_at ?? step.started_at])];
  return Float64Array.from(times, Date.parse).sort();
}

/** `place` gives a time as a fraction of the width. @param {Float64Array} moments @param {number} endMs */
export function timeAxis(moments, endMs) {
  const [startMs, spanMs] = [moments[0], Math.max(1, endMs - moments[0])];
  /** @type {{fromMs: number, lengthMs: number}[]} */
  const gaps = [];
  moments.forEach((fromMs, index) => {
    const lengthMs = (moments[index + 1] ?? endMs) - fromMs;
    if (lengthMs >= Math.max(SHORTEST_LULL_MS, LEAST_LULL_SHARE * spanMs)) gaps.push({ fromMs, lengthMs });
  });
  const drawnMs =
    LULL_WIDTH *
    Math.max(
      1,
      gaps.reduce((restMs, gap) => restMs - gap.lengthMs, spanMs),
    );
  const lulls = gaps.filter(({ lengthMs }) => lengthMs > 2 * drawnMs);
  /** @param {number} timeMs */
  const offset = (timeMs) =>
    lulls.reduce((ms, { fromMs, lengthMs }) => {
      const passed = Math.min(1, Math.max(0, (timeMs - fromMs) / lengthMs));
      return ms - passed * (lengthMs - drawnMs);
    }, timeMs - startMs);
  const width = offset(startMs + spanMs);
  return { spanMs, lulls, place: (/** @type {number} */ timeMs) => Math.min(1, Math.max(0, offset(timeMs) / width)) };
}
