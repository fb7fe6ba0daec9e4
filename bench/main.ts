// `npm run bench [-- PATTERN]` measures every target whose title matches, and prints a Markdown table.
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import pg from 'pg';
import { freePort, startPostgres } from '../test/support/postgres.ts';
import { CASES, type Measurement } from './cases/index.ts';
import { median } from './cases/notes.ts';
import { TARGETS, type Target } from './targets.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);
const scratch = mkdtempSync(join(tmpdir(), 'pg-runner-bench-'));

const targets = TARGETS.filter(({ title }) => new RegExp(process.argv[2] ?? '', 'i').test(title));
const keyOf = ({ case: name, contender, jobs }: Measurement) => JSON.stringify({ case: name, contender, jobs });
const measurements = targets.flatMap(({ ours, against }) => (against ? [ours, against] : [ours]));
const figures = new Map(measurements.map((measurement) => [keyOf(measurement), [] as number[]]));

const redisPort = await freePort();
const { stdout: redisVersion } = await execa('redis-server', ['--version']);
const redis = execa('redis-server', ['--bind', '127.0.0.1', '--port', `${redisPort}`, '--appendonly', 'yes'], {
  cwd: scratch,
  reject: false,
});
const postgres = await startPostgres();
const admin = new pg.Pool({ connectionString: postgres.url });

async function measure(measurement: Measurement): Promise<number> {
  await admin.query('drop database if exists bench with (force)');
  await admin.query('create database bench');
  const servers = { databaseUrl: postgres.url.replace(/postgres$/, 'bench'), redisPort };
  const { stdout } = await execa(process.execPath, ['measure.ts', JSON.stringify({ measurement, servers })], {
    cwd: import.meta.dirname,
    // Extra certificates would slow the start of every Node but a sandbox's.
    env: { BENCH_NOTES: mkdtempSync(join(scratch, 'notes-')), NODE_EXTRA_CA_CERTS: undefined },
    stderr: 'inherit',
  });
  return Number(stdout.split('\n').at(-1));
}

function figureOf(measurement: Measurement): number {
  return median(figures.get(keyOf(measurement)) as number[]);
}

function show(measurement: Measurement, figure = figureOf(measurement)): string {
  return `${figure.toLocaleString('en', { maximumSignificantDigits: 3 })} ${CASES[measurement.case].unit}`;
}

function row(target: Target): string[] {
  const { title, ours, against } = target;
  const figure = against ? figureOf(ours) / figureOf(against) : figureOf(ours);
  const [sign, bound, met] =
    'atLeast' in target
      ? ['≥', target.atLeast, figure >= target.atLeast]
      : ['≤', target.atMost, figure <= target.atMost];
  const comparison = against
    ? [against.title ?? against.contender, show(against), `${figure.toFixed(2)}x`, `${sign} ${bound}x`]
    : ['', '', '', `${sign} ${show(ours, bound)}`];
  return [title, show(ours), ...comparison, met ? 'met' : 'missed'];
}

try {
  // The contenders take turns, so that a slow minute on the machine falls on all of them.
  for (let round = 1; round <= ROUNDS; round++) {
    for (const [key, rounds] of figures) {
      const measurement: Measurement = JSON.parse(key);
      rounds.push(await measure(measurement));
      console.error(
        `round ${round}, ${measurement.case} ${measurement.jobs}, ${measurement.contender}: ${show(measurement, rounds.at(-1))}`,
      );
    }
  }
  const { rows } = await admin.query('show server_version');
  const redisNumber = /v=(\S+)/.exec(redisVersion)?.[1];
  console.log(
    `\n${availableParallelism()} ${process.arch} cores, Node ${process.versions.node}, Postgres ${rows[0].server_version}, Redis ${redisNumber}\n`,
  );
  const header = ['Case', 'pg-runner', 'Against', 'Its figure', 'Ratio', 'Target', ''];
  for (const cells of [header, header.map(() => '---'), ...targets.map(row)]) console.log(`| ${cells.join(' | ')} |`);
} finally {
  await admin.end();
  redis.kill('SIGKILL');
  await Promise.all([redis, postgres.remove()]);
  rmSync(scratch, { recursive: true, force: true });
}
