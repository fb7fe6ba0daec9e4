import { Logger, makeWorkerUtils, type Runner, run } from 'graphile-worker';
import { record } from '../tasks/_record.js';
import { CONCURRENCY, type Contender, type Payload, type Servers } from './contender.ts';

/** The settings of its own performance page. */
export const TUNED = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };

export async function graphile(
  { databaseUrl: connectionString }: Servers,
  worker: object,
  keyOf?: (payload: Payload) => string,
): Promise<Contender> {
  const logger = new Logger(() => () => {});
  const utils = await makeWorkerUtils({ connectionString, logger });
  let runner: Runner | undefined;
  await utils.migrate();
  return {
    add: (payload) => utils.addJob('noop', payload),
    addMany: (payloads) =>
      utils.addJobs(payloads.map((payload) => ({ identifier: 'noop', payload, queueName: keyOf?.(payload) }))),
    async startWorker() {
      runner = await run({
        connectionString,
        logger,
        concurrency: CONCURRENCY,
        noHandleSignals: true,
        taskList: { noop: record },
        preset: { worker },
      });
    },
    async isSettled() {
      const sql = 'select from graphile_worker._private_jobs order by id desc limit 1';
      return (await utils.withPgClient((client) => client.query(sql))).rowCount === 0;
    },
    async close() {
      await runner?.stop();
      await utils.release();
    },
  };
}
