const STEPS_PER_MILLISECOND = Number(process.env.BENCH_STEPS);

function step(sum) {
  for (let i = 0; i < 1000; i++) sum = (Math.imul(sum, 31) + i) | 0;
  return sum;
}

/** A fixed amount of work, so that sharing a core does not shorten it. */
export function spin(milliseconds) {
  let sum = 0;
  for (let left = milliseconds * STEPS_PER_MILLISECOND; left > 0; left--) sum = step(sum);
  return sum;
}
