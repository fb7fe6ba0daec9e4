import { nextTurn } from '../job/clock.ts';

let last = Promise.resolve();

/** Starting a process blocks the worker until that gets a core. Deadlines are looked at between one and the next. */
export function turnToSpawn(): Promise<void> {
  last = last.then(nextTurn).then(nextTurn);
  return last;
}
