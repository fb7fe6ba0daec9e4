// Histograms of lengths of time. Unlike percentiles, those of several workers and periods can be added up.

/** Counts by bin. Each bin is a tenth wider than the one before, so a percentile is within 5% of the true one. */
export type Histogram = Record<number, number>;

const GROWTH = Math.log(1.1);
/** In milliseconds. Anything shorter goes in the first bin. */
const SHORTEST = 0.01;

export function record(histogram: Histogram, milliseconds: number): void {
  const bin = Math.round(Math.log(Math.max(milliseconds / SHORTEST, 1)) / GROWTH);
  histogram[bin] = (histogram[bin] ?? 0) + 1;
}

export function addTo(sum: Histogram, other: Histogram): void {
  for (const bin in other) sum[bin] = (sum[bin] ?? 0) + (other[bin] as number);
}

/** The least time that this `share` of the values do not exceed. Null if there are none. */
export function percentile(histogram: Histogram, share: number): number | null {
  let left = share * Object.values(histogram).reduce((sum, count) => sum + count, 0);
  // An object lists its integer keys in ascending order.
  for (const [bin, count] of Object.entries(histogram)) {
    left -= count;
    if (left <= 0) return SHORTEST * Math.exp(Number(bin) * GROWTH);
  }
  return null;
}
