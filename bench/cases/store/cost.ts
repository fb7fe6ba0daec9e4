// What claiming and completing a job costs Postgres.
import { readFileSync } from 'node:fs';
import pg from 'pg';
import type { Contender, Setup } from '../../contenders/contender.ts';
import { fill, untilSettled } from '../jobs.ts';
import { checkEachRanOnce } from '../notes.ts';

/** Linux reports processor time in hundredths of a second. */
const MICROSECONDS_PER_TICK = 10_000;

/** The fields of /proc/PID/stat, indexed as its manual numbers them. None if the process has gone. */
function statOf(pid: number): number[] {
  try {
    const afterName = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1) as string;
    return [0, pid, 0, ...afterName.split(' ').map(Number)];
  } catch {
    return [];
  }
}

/** The user and system time of all the server's processes, including those that have exited. */
function serverMicroseconds(backend: number): number {
  const postmaster = statOf(backend)[4] as number;
  const children = readFileSync(`/proc/${postmaster}/task/${postmaster}/children`, 'utf8').trim().split(' ');
  const ticks = [postmaster, ...children.map(Number)].flatMap((pid) => statOf(pid).slice(14, 18));
  return ticks.reduce((sum, count) => sum + count, 0) * MICROSECONDS_PER_TICK;
}

/** Microseconds of processor time and bytes of WAL for each job, from the worker's start to the last outcome. */
export async function cost(contender: Contender, count: number, setup: Setup) {
  const admin = new pg.Client(setup.databaseUrl);
  await admin.connect();
  const read = async () => {
    const { rows } = await admin.query("select pg_backend_pid() as pid, pg_current_wal_insert_lsn() - '0/0' as wal");
    return { cpu: serverMicroseconds(rows[0].pid), wal: Number(rows[0].wal) };
  };
  // Before the jobs are added: a checkpoint after that would put a full image of each page that they change in the WAL.
  await admin.query('checkpoint');
  await fill(contender, count, setup);
  await admin.query('analyze');
  const before = await read();
  await contender.startWorker();
  await untilSettled(contender);
  const after = await read();
  await Promise.all([admin.end(), checkEachRanOnce(count)]);
  return { CPU: (after.cpu - before.cpu) / count, WAL: (after.wal - before.wal) / count };
}
