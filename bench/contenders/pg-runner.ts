import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { Queue, Worker } from 'pg-runner';
import { BUSY_KEY, CONCURRENCY, type Contender, type Payload, type Servers } from './contender.ts';

const RUNNERS = fileURLToPath(new URL('../tasks', import.meta.url));

export async function pgRunner(
  { databaseUrl }: Servers,
  task: string,
  keyOf?: (payload: Payload) => string,
): Promise<Contender> {
  const queue = new Queue({ databaseUrl });
  const worker = new Worker({ databaseUrl, runners: RUNNERS, concurrency: CONCURRENCY, logLevel: 'error' });
  const watcher = new pg.Pool({ connectionString: databaseUrl });
  await queue.stats();
  return {
    add: (payload) => queue.add(task, payload),
    addMany: (payloads) =>
      queue.addMany(payloads.map((payload) => (keyOf ? { task, payload, key: keyOf(payload) } : { task, payload }))),
    startWorker: () => worker.start(),
    async isSettled() {
      const { rowCount } = await watcher.query(`
        (select from runner.jobs where status = 'running' and payload <> '{}' order by worker_id limit 1)
        union all select from runner.survey() as head where (head::json ->> 5)::numeric <= 0
          and (select runner.key_of(options) from runner.jobs where id = (head::json ->> 4)::bigint) is distinct from '${BUSY_KEY}'
        limit 1`);
      return rowCount === 0;
    },
    async close() {
      await worker.stop({ now: true });
      await Promise.all([queue.close(), watcher.end()]);
    },
  };
}
