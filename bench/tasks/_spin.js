import { pbkdf2Sync } from 'node:crypto';

const STEPS_PER_MILLISECOND = Number(process.env.BENCH_STEPS);

/** A fixed amount of work, so that sharing a core does not shorten it. It is native, so that no compiler does. */
export function spin(milliseconds) {
  return pbkdf2Sync('a', 'b', Math.round(milliseconds * STEPS_PER_MILLISECOND), 8, 'sha256').toString('hex');
}
