import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createPostgresBackend, Queue, Worker } from 'bullmq';
import { CONCURRENCY, type Contender, type Servers } from './contender.ts';

/** A path, not a function, is what makes BullMQ run jobs in child processes. */
const PROCESSOR = fileURLToPath(new URL('../tasks/_bullmq.js', import.meta.url));

export async function bullmq({ databaseUrl, redisPort }: Servers, store: 'postgres' | 'redis'): Promise<Contender> {
  const backend = store === 'postgres' ? createPostgresBackend : undefined;
  const connection = backend
    ? { connectionString: databaseUrl, migrate: true }
    : { host: '127.0.0.1', port: redisPort };
  const queue = new Queue(basename(process.env.BENCH_NOTES as string), { connection }, backend);
  let worker: Worker | undefined;
  await queue.waitUntilReady();
  return {
    add: (payload) => queue.add('noop', payload),
    addMany: (payloads) => queue.addBulk(payloads.map((data) => ({ name: 'noop', data }))),
    async startWorker() {
      worker = new Worker(queue.name, PROCESSOR, { connection, concurrency: CONCURRENCY }, backend);
      await worker.waitUntilReady();
    },
    isSettled: async () => (await queue.getJobCountByTypes('waiting', 'active')) === 0,
    async close() {
      await worker?.close();
      if (store === 'redis') await queue.obliterate();
      await queue.close();
    },
  };
}
