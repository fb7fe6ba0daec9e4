import { randomUUID } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa, type Options } from 'execa';
import pg from 'pg';
import { type Job, Queue, Worker, type WorkerOptions } from 'pg-runner';
import { pino } from 'pino';
import { until } from './until.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = join(ROOT, 'dist/cli/main.js');
export const DATABASE_URL = process.env.TEST_DATABASE_URL as string;

/** What tasks use to leave a record outside the queue, and to wait for the test. */
const PROBE = (folder: string) => `
  const fs = require('node:fs');
  const path = (name) => require('node:path').join(${JSON.stringify(folder)}, name);
  exports.note = (name, value = null) => fs.appendFileSync(path(name + '.notes'), JSON.stringify(value) + '\\n');
  exports.isOpen = (name) => fs.existsSync(path(name + '.gate'));
  exports.gate = async (name) => { while (!exports.isOpen(name)) await new Promise((go) => setTimeout(go, 5)); };
  exports.sleep = (ms) => new Promise((go) => setTimeout(go, ms));
  exports.never = () => new Promise(() => {});
`;

/** The source of a task module, from that of its default export. */
export function taskModule(exported: string, before = ''): string {
  return `import { task, workflow, NoRetryError, StepFailedError, TaskTimeoutError, WorkerCrashedError } from 'pg-runner';
    import { note, gate, isOpen, sleep, never } from 'probe';
    ${before}
    export default ${exported};`;
}

/** A test, or whatever else runs these when it ends. */
export interface Ending {
  after(cleanup: () => unknown): void;
}

export type Project = ReturnType<typeof project>;

/**
 * A user's project outside the checkout, with a schema of its own. `tasks` maps names to the source of their default
 * exports. Whatever it starts is stopped when the test ends.
 */
export function project(t: Ending, tasks: Record<string, string> = {}, databaseUrl = DATABASE_URL) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'pg-runner-project-')));
  const schema = `test_${randomUUID().slice(0, 8)}`;
  const queue = new Queue({ databaseUrl, schema });
  const pool = new pg.Pool({ connectionString: databaseUrl, max: 2 }).on('error', () => {});
  const logs = [];
  const logger = pino({ level: 'trace' }, { write: (line) => logs.push(JSON.parse(line)) });
  const cleanups: (() => unknown)[] = [() => queue.close(), () => pool.end()];
  t.after(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });

  const path = (name: string) => join(folder, name);
  const write = (name: string, content: string | Buffer) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  };
  write('package.json', '{ "type": "module" }');
  write('node_modules/probe/index.js', PROBE(folder));
  mkdirSync(path('runners'));
  symlinkSync(ROOT, path('node_modules/pg-runner'));
  symlinkSync(join(ROOT, 'node_modules/zod'), path('node_modules/zod'));
  for (const [name, source] of Object.entries(tasks)) write(`runners/${name}.js`, taskModule(source));

  const node = (args: string[], { execPath = process.execPath, ...options }: Options & { execPath?: string } = {}) => {
    const env = { DATABASE_URL: databaseUrl, RUNNER_SCHEMA: schema, NODE_TEST_CONTEXT: undefined, ...options.env };
    const subprocess = execa(execPath, args, { cwd: folder, reject: false, ...options, env });
    cleanups.push(() => {
      subprocess.kill('SIGKILL');
      return subprocess;
    });
    return subprocess;
  };
  const notes = (name: string) =>
    existsSync(path(`${name}.notes`))
      ? readFileSync(path(`${name}.notes`), 'utf8')
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line))
      : [];
  const job = (id: string, what: string, test: (job: Job) => unknown): Promise<Job> =>
    until(`job ${id} is ${what}`, async () => {
      const found = await queue.get(id);
      return found && test(found) ? found : undefined;
    });
  const finished = (id: string) => job(id, 'finished', ({ finishedAt }) => finishedAt);

  return {
    folder,
    schema,
    databaseUrl,
    queue,
    logs,
    path,
    write,
    node,
    notes,
    job,
    finished,
    onEnd: (cleanup: () => unknown) => cleanups.push(cleanup),
    open: (gate: string) => write(`${gate}.gate`, ''),
    /** Waits for `count` notes, and gives them all. */
    noted: (name: string, count = 1) => until(`"${name}" is noted`, () => notes(name).length >= count && notes(name)),
    logged: (pattern: RegExp) => until(`${pattern} is logged`, () => logs.find(({ msg }) => pattern.test(msg))),
    sql: async (text: string, values?: unknown[]) =>
      (await pool.query(text.replaceAll('runner.', `${schema}.`), values)).rows,
    cli: (args: string[], options?: Options) => node([CLI, ...args], options),
    add: async (...args: Parameters<Queue['add']>) => (await queue.add(...args)).id,
    /** Adds a job and waits for it to finish. */
    run: async (...args: Parameters<Queue['add']>) => finished((await queue.add(...args)).id),
    drained: () =>
      until(
        'every job has finished',
        async () => {
          const stats = await queue.stats();
          return stats.pending + stats.running + stats.retrying + stats.waiting === 0 && stats;
        },
        120_000,
      ),

    /** A worker in the test's own process. */
    async worker(options: WorkerOptions = {}) {
      const worker = new Worker({ databaseUrl, schema, runners: path('runners'), concurrency: 1, logger, ...options });
      cleanups.push(() => worker.stop({ now: true }).catch(() => {}));
      await worker.start();
      return worker;
    },

    /** `runner start` in a process group of its own. */
    async workerProcess(
      flags: string[] = [],
      { nodeFlags = [], cli = CLI, ...options }: Options & { nodeFlags?: string[]; cli?: string } = {},
    ) {
      const subprocess = node([...nodeFlags, cli, 'start', '--concurrency', '1', ...flags], {
        detached: true,
        ...options,
      });
      let output = '';
      for (const stream of [subprocess.stdout, subprocess.stderr]) stream.on('data', (chunk) => (output += chunk));
      await until('the worker has started', () => {
        if (subprocess.exitCode !== null || subprocess.signalCode !== null)
          throw new Error(`The worker exited: ${output}`);
        return output.includes('worker started');
      });
      return {
        pid: subprocess.pid,
        exited: subprocess.then((result) => result),
        said: (text: string) => until(`the worker says "${text}"`, () => output.includes(text)),
        output: () => output,
        isRunning: () => subprocess.exitCode === null && subprocess.signalCode === null,
      };
    },
  };
}

/** The pool's children below a worker. */
export function childrenOf(pid: number): number[] {
  const read = (file: string) => {
    try {
      return readFileSync(file, 'utf8');
    } catch {
      return '';
    }
  };
  const below = read(`/proc/${pid}/task/${pid}/children`).split(' ').filter(Boolean).map(Number);
  return below.filter((child) => read(`/proc/${child}/cmdline`).includes('child/main.cjs'));
}
