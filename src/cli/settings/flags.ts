import { type Command, Option } from 'commander';
import { readSwitch } from '../../job/options/check.ts';

export type Flag = readonly [flags: string, help: string];

export const DATABASE_FLAGS: Flag[] = [
  [
    '--database-url <url>',
    'the Postgres server (default: DATABASE_URL, else the PG* variables, else the embedded database)',
  ],
  ['--embedded', 'use the embedded database in .runner/'],
  ['--schema <name>', 'the Postgres schema (default: runner)'],
  ['--migrate', 'create or upgrade the schema on first use (the default)'],
  ['--no-migrate', 'never change the schema, and fail if it is behind'],
];

export const RUNNERS_FLAG: Flag = ['--runners <dir>', 'the folder of task modules (default: runners)'];

export const START_FLAGS: Flag[] = [
  ['--concurrency <n>', 'how many children run jobs at once (default: one for each core)'],
  RUNNERS_FLAG,
  ['--queues <a,b>', 'the queues to serve (default: all)'],
  ['--once', 'exit when nothing runs and nothing can be claimed'],
  ['--watch', 'reload modules as they are added, changed or removed'],
  ['--timeout <limit>', 'for tasks that set none (default: 300s)'],
  ['--max-memory <limit>', 'a size such as 512MB, for tasks that set none (default: none)'],
  ['--total-memory <limit>', "for the worker and all its children together (default: 85% of the container's)"],
  ['--idle-timeout <limit>', 'how long a child may stay idle, but for the one kept ready (default: 5m)'],
  ['--max-attempts <n>', 'for tasks that set none (default: 20)'],
  ['--retry-base <duration>', "the backoff's first delay (default: 1s)"],
  ['--retry-cap <limit>', "the backoff's longest delay (default: 1h)"],
  ['--retry-on-crash', 'rerun jobs after a crash, unless their task says not to'],
  ['--retry-on-timeout', 'retry jobs that time out, unless their task says not to'],
  ['--no-retry-on-timeout', 'never retry jobs that time out, unless their task says to'],
  ['--lease <duration>', "how long after its death this worker's jobs are reclaimed (default: 15s)"],
  ['--drain <limit>', 'how long to wait for running jobs on SIGTERM or SIGINT (default: 25s)'],
  ['--kill-grace <duration>', 'the time between ctx.signal and SIGKILL (default: 100ms)'],
  ['--unknown-task-grace <limit>', 'how long a job with an unknown task waits before it fails (default: 10m)'],
  ['--load-timeout <duration>', 'how long a module may take to load (default: 15s)'],
  ['--poll-interval <duration>', 'how often to look for jobs whose notification was missed (default: 1s)'],
  ['--dashboard [port]', 'serve the dashboard too (default port: 4400)'],
  ['--dashboard-host <address>', 'the address to listen on (default: 127.0.0.1)'],
  [
    '--dashboard-token <token>',
    'better given as RUNNER_DASHBOARD_TOKEN (default: a new one, in the link that is printed)',
  ],
  ['--metrics [port]', 'serve /metrics, /healthz and /readyz (default port: 9464)'],
  ['--metrics-host <address>', 'the address to serve metrics on (default: 127.0.0.1)'],
  ['--log-level <level>', 'trace, debug, info, warn, error, fatal or silent (default: info)'],
];

export const DASHBOARD_FLAGS: Flag[] = [
  ['--port <n>', 'the port to listen on (default: 4400)'],
  ['--host <address>', 'the address to listen on (default: 127.0.0.1)'],
  ['--token <token>', 'better given as RUNNER_DASHBOARD_TOKEN (default: a new one, in the link that is printed)'],
  ['--read-only', 'refuse every change'],
];

export const ENQUEUE_FLAGS: Flag[] = [
  ['--file <path>', 'add a job for each payload in JSON Lines or a JSON array; - is stdin'],
  ['--wait', 'print the result in place of the id, or the error with exit 1'],
  ['--delay <duration>', 'run it this much later'],
  ['--run-at <date>', 'run it at a date, with its zone'],
  ['--queue <name>', 'its queue (default: default)'],
  ['--priority <n>', 'lower runs first (default: 0)'],
  ['--unique', 'add nothing while a job of this task with the same payload is unfinished'],
  ['--unique-key <key>', 'the same, by this key'],
  ['--debounce-key <key>', 'replace the job of this key that has not started yet'],
  ['--debounce-wait <duration>', 'with --debounce-key: run this long after the last add (default: 0)'],
  ['--debounce-max-wait <duration>', 'with --debounce-key: run no later than this after the first add'],
  ['--key <key>', "the tenant or account that the task's limits count by"],
  ['--max-attempts <n>', 'attempts in total'],
  ['--retry-delay <a,b>', 'one delay, or one for each retry'],
  ['--timeout <limit>', 'a duration, or none'],
  ['--max-cpu <limit>', 'the processor time that an attempt may use'],
  ['--max-memory <limit>', 'a size such as 512MB'],
  ['--ttl <limit>', 'how long to keep it once finished, or none for ever'],
  ['--error-ttl <limit>', 'how long to keep it if it does not complete'],
];

export const FILTER_FLAGS: Flag[] = [
  ['--status <status>', 'a status, or dead for failed and crashed'],
  ['--task <name>', 'only this task'],
  ['--queue <name>', 'only this queue'],
  ['--key <key>', 'only this key'],
  ['--search <text>', "only jobs with this text in their payload, an error's message, their task or their key"],
];

/**
 * Parsers for a flag's text, by its placeholder. Text that does not parse is passed on, for the option's check to
 * reject.
 */
const READERS: Record<string, (text: string) => unknown> = {
  '<n>': readInteger,
  '[port]': (text) => (/^(true|false)$/i.test(text) ? readSwitch(text) : readInteger(text)),
  '<limit>': (text) => (text.toLowerCase() === 'none' ? null : text),
  '<a,b>': (text) => text.split(',').map((item) => item.trim()),
  '<status>': (text) => text.toLowerCase(),
  '<level>': (text) => text.toLowerCase(),
};

const takenFromEnv = new WeakSet<Option>();

export function addFlags(command: Command, flags: Flag[], { fromEnv = false } = {}): void {
  for (const [spec, help] of flags) {
    const option = new Option(spec, help);
    if (fromEnv) takenFromEnv.add(option);
    command.addOption(option);
  }
}

/** Settings as the user gave them. `label` names the flag or variable that one came from, for error messages. */
export interface Given {
  values: Record<string, unknown>;
  label(key: string): string;
}

/**
 * Reads the command's own flags, falling back to their `RUNNER_*` variables. Commander's `env` is not used because it
 * would read `=false` as true.
 */
export function readFlags(command: Command, prefix = 'RUNNER'): Given {
  const values: Record<string, unknown> = {};
  const labels = new Map<string, string>();
  for (const option of command.options.filter(({ negate }) => !negate)) {
    const key = option.attributeName();
    const variable = `${prefix}_${option.name().replaceAll('-', '_').toUpperCase()}`;
    const flag: unknown = command.getOptionValue(key);
    const given = flag ?? (takenFromEnv.has(option) ? process.env[variable] : undefined);
    labels.set(key, given === flag ? `--${option.name()}` : variable);
    if (given === undefined) continue;
    const read = option.isBoolean() ? readSwitch : READERS[option.flags.split(' ')[1] ?? ''];
    values[key] = read && typeof given === 'string' ? read(given) : given;
  }
  return { values, label: (key) => labels.get(key) ?? key };
}

function readInteger(text: string): unknown {
  return /^-?\d+$/.test(text.trim()) ? Number(text) : text;
}
