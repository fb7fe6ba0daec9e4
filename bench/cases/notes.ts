import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const folder = process.env.BENCH_NOTES as string;

/** Milliseconds on the clock that all processes share. */
export function now(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1] as number;
}

export function median(values: number[]): number {
  return percentile(values, 0.5);
}

export async function until(
  condition: () => boolean | Promise<boolean>,
  interval: number | (() => number) = 1,
): Promise<void> {
  for (const giveUpAt = now() + 300_000; !(await condition()); ) {
    await sleep(typeof interval === 'number' ? interval : interval());
    if (now() > giveUpAt) throw new Error('The case did not finish in five minutes');
  }
}

export function lastJobHasStarted(): boolean {
  return existsSync(join(folder, 'last'));
}

function readNoteFiles(): string[] {
  const names = readdirSync(folder).filter((name) => name.endsWith('.notes'));
  return names.map((name) => readFileSync(join(folder, name), 'utf8'));
}

/** How many runs there have been so far. It parses nothing, so it is cheap enough to call during a measurement. */
export function countNotes(): number {
  let count = 0;
  for (const text of readNoteFiles())
    for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  return count;
}

/** Each run of a job so far. `time` is its own if it is `timed`, and otherwise the last that its process had noted. */
export function* readNotes(): Generator<{ n: number; time: number; timed: boolean }> {
  for (const text of readNoteFiles()) {
    let time = 0;
    for (const note of text.split('\n').slice(0, -1)) {
      const [n = -1, own] = note.split(' ').map(Number);
      if (own) time = own / 1e6;
      yield { n, time, timed: own !== undefined };
    }
  }
}

/** Throws unless each of the jobs 0 to `count` − 1 ran exactly once. Returns the start times that were noted. */
export async function checkEachRanOnce(count: number): Promise<Map<number, number>> {
  await sleep(200);
  const runs = new Uint8Array(count);
  const starts = new Map<number, number>();
  for (const { n, time, timed } of readNotes()) {
    runs[n] = (runs[n] ?? 0) + 1;
    if (timed) starts.set(n, time);
  }
  const wrong = runs.findIndex((times) => times !== 1);
  if (wrong >= 0) throw new Error(`Job ${wrong} ran ${runs[wrong]} times`);
  return starts;
}
