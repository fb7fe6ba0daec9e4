// `npm run demo [-- FOLDER]`. Its name starts with _, so it is not a task.
import { mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Job, Queue, Worker } from 'pg-runner';

const runners = fileURLToPath(new URL('.', import.meta.url));
const given = process.argv[2];
const folder = given ? resolve(process.env.INIT_CWD ?? '.', given) : resolve(runners, '../src');
const names = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((name) =>
  statSync(join(folder, name), { throwIfNoEntry: false })?.isFile(),
);
const output = mkdtempSync(join(tmpdir(), 'pg-runner-demo-'));

// A schema of its own keeps the demo's jobs apart from any others in the database.
const queue = new Queue({ schema: 'runner_demo' });
const worker = new Worker({ schema: 'runner_demo', runners, concurrency: 8, logLevel: 'silent' });

async function finished(ids: { id: string }[]): Promise<Job[]> {
  await Promise.allSettled(ids.map(({ id }) => queue.result(id)));
  return (await Promise.all(ids.map(({ id }) => queue.get(id)))).filter((job) => job !== null);
}

function row(task: string, status: string, outcome: unknown): void {
  console.log(`${task.padEnd(11)}${status.padEnd(24)}${outcome}`);
}

function tally(jobs: Job[]): string {
  const completed = jobs.filter(({ status }) => status === 'completed').length;
  if (completed < names.length) process.exitCode = 1;
  return `${completed} of ${names.length} completed`;
}

function total(jobs: Job[], field: string): string {
  const bytes = jobs.reduce((sum, { result }) => sum + ((result as Record<string, number> | null)?.[field] ?? 0), 0);
  return `${bytes.toLocaleString('en')} bytes`;
}

try {
  console.log(`Checksumming and compressing ${names.length} files in ${folder}, beside four jobs that misbehave.\n`);
  await worker.start();
  const trouble = await queue.addMany([
    { task: 'runaway' },
    { task: 'segfault' },
    { task: 'flaky' },
    { task: 'mail/send', payload: { to: 'nobody' } },
  ]);
  const files = names.map((name) => ({ file: join(folder, name), to: join(output, `${name}.gz`) }));
  const checksums = await queue.addMany(files.map(({ file }) => ({ task: 'checksum', payload: { file } })));
  const archives = await queue.addMany(files.map((payload) => ({ task: 'compress', payload })));

  const [summed, compressed] = [await finished(checksums), await finished(archives)];
  row('TASK', 'STATUS', 'OUTCOME');
  row('checksum', tally(summed), `${names[0]}: ${JSON.stringify(summed[0]?.result)}`);
  row('compress', tally(compressed), `${total(compressed, 'bytesIn')} became ${total(compressed, 'bytesOut')}`);
  for (const { task, status, attempt, error, result } of await finished(trouble)) {
    row(task, `${status}, attempt ${attempt}`, error ?? result);
  }
  console.log('\nLook closer with: npx runner --schema runner_demo jobs list --status dead');
} finally {
  await Promise.all([worker.stop(), queue.close()]);
  rmSync(output, { recursive: true, force: true });
}
