// The dashboard and the command line.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa, execaSync } from 'execa';
import type { Contender, Setup } from '../contenders/contender.ts';
import { fillFinished } from '../sql.ts';
import { median, now } from './notes.ts';
import { drain } from './speed.ts';
import { CLI } from './worker-process.ts';

/** As often as the page asks. */
const POLL_INTERVAL = 2000;

export async function medianTime(times: number, run: () => unknown): Promise<number> {
  const took: number[] = [];
  for (let i = 0; i < times; i++) {
    const began = now();
    await run();
    took.push(now() - began);
  }
  return median(took);
}

async function withDashboard(
  { databaseUrl }: Setup,
  measure: (get: (path: string) => Promise<unknown>) => Promise<number>,
) {
  const server = execa(process.execPath, [CLI, 'dashboard', '--port', '0', '--database-url', databaseUrl]);
  const [url] = /http:\S+/.exec((await once(server.stderr, 'data')).join()) ?? [];
  const get = async (path: string) => {
    const response = await fetch(`${url}/api/${path}`);
    if (!response.ok) throw new Error(`${path} gave ${response.status}`);
    return response.json();
  };
  return measure(get).finally(() => server.kill() && server);
}

/** The median milliseconds for the request that first fills a view, among `count` finished jobs. */
export function viewOf(path: string) {
  return async (_: Contender, count: number, setup: Setup): Promise<number> => {
    await (await fillFinished(setup.databaseUrl, count, '1 day')).end();
    return withDashboard(setup, (get) => medianTime(200, () => get(path)));
  };
}

export function drainWhileWatched(contender: Contender, count: number, setup: Setup): Promise<number> {
  return withDashboard(setup, async (get) => {
    let isOver = false;
    const watching = (async () => {
      while (!isOver) await get('overview').then(() => sleep(POLL_INTERVAL));
    })();
    const rate = await drain(contender, count, setup);
    isOver = true;
    return watching.then(() => rate);
  });
}

export function commandOf(...args: string[]) {
  return (_: Contender, times: number, { databaseUrl }: Setup) =>
    medianTime(times, () => execaSync(process.execPath, [CLI, ...args], { env: { DATABASE_URL: databaseUrl } }));
}

export async function statsCommand(contender: Contender, count: number, setup: Setup): Promise<number> {
  await (await fillFinished(setup.databaseUrl, count, '1 day')).end();
  return commandOf('stats')(contender, 5, setup);
}

export function bareNode(_: Contender, times: number): Promise<number> {
  return medianTime(times, () => execaSync(process.execPath, ['-e', '0']));
}
