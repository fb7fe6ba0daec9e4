// Tenants' code in sandboxes. `npm run bench -- '^Tenants'` runs these rows alone.
import type { Measurement } from './cases/index.ts';
import type { Target } from './targets.ts';

/** Each of these jobs starts a sandbox, so all 10,000 take several minutes. */
const MANY_KEYS = Number(process.env.BENCH_KEYS ?? 10_000);

function measure(name: Measurement['case'], jobs: number, figure?: string, title?: string) {
  return { case: name, contender: 'pg-runner' as const, jobs, figure, title };
}

const FRESH = 'a fresh sandbox for each job';
const freshScript = measure('fresh script', 300, 'rate', FRESH);
const request = (figure: string, title?: string) => measure('proxied request', 2000, figure, title);

const rows: Target[] = [
  {
    title: "no-op, `reuse: 'key'`, one key",
    ours: measure('reused no-op', 20_000, 'rate'),
    against: measure('fresh no-op', 300, 'rate', FRESH),
    atLeast: 50,
  },
  { title: 'a script, 20 keys', ours: measure('script of 20 keys', 20_000, 'rate'), against: freshScript, atLeast: 25 },
  {
    title: 'a script, a new key for each job',
    ours: measure('script of 10,000 keys', MANY_KEYS, 'rate'),
    against: freshScript,
    atLeast: 0.9,
  },
  {
    title: 'a script, a new key for each job: memory at the end',
    ours: measure('script of 10,000 keys', MANY_KEYS, 'memory'),
    against: measure('script of 10,000 keys', 100, 'memory', 'after 100 keys'),
  },
  { title: 'a request through the proxy', ours: request('proxied'), against: request('direct', 'a direct one') },
  { title: 'a request through the proxy: time added', ours: request('added'), atMost: 1 },
  { title: '`cpuTime`: the worst error', ours: measure('cpuTime error', 32, 'milliseconds') },
  { title: '`cpuTime`: the worst error, of 5% or 20 ms', ours: measure('cpuTime error', 32, 'share'), atMost: 100 },
  { title: '`maxCpu`: the most time past it', ours: measure('maxCpu kill', 20), atMost: 100 },
  {
    title: '0.5 s of processor, beside ten busy processes',
    ours: measure('half a second', 5, 'beside'),
    against: measure('half a second', 5, 'alone', 'alone'),
    atMost: 2,
  },
];

export const TENANT_TARGETS = rows.map((row) => ({ ...row, title: `Tenants: ${row.title}` }));
