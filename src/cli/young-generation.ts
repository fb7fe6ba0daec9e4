import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

const TARGET_SIZE = 32 * 1024 * 1024;
const INTERVAL = 100;

/**
 * A busy worker keeps about 12 MB alive, yet on a large machine V8 grows its young generation to 128 MB, for no gain
 * in speed. Its limit is fixed once the process has started, but its growth can be stopped.
 */
export function capYoungGeneration(): void {
  let factor = 2;
  setInterval(() => {
    const size = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')?.space_size ?? 0;
    const wanted = size >= TARGET_SIZE ? 1 : 2;
    if (wanted !== factor) setFlagsFromString(`--semi-space-growth-factor=${wanted}`);
    factor = wanted;
  }, INTERVAL).unref();
}
