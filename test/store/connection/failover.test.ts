import assert from 'node:assert/strict';
import { test } from 'node:test';
import { replicatedPostgres } from '../../support/failover.ts';
import { needsServer } from '../../support/needs.ts';
import { project } from '../../support/project.ts';
import { until } from '../../support/until.ts';

test(
  'a worker and a producer carry on through failovers, with every job that the standby had',
  needsServer,
  async (t) => {
    const server = await replicatedPostgres(t);
    const app = project(t, { echo: '(name) => name' }, server.url);
    await app.worker();
    for (const round of [1, 2]) {
      await app.run('echo', `before ${round}`);
      await server.lag();
      await app.run('echo', `lost ${round}`);
      await server.promote();
      await until('the producer has reconnected', () => app.queue.stats().catch(() => false));
      await app.run('echo', `after ${round}`);
    }
    const results = (await app.queue.list()).map(({ result }) => result);
    assert.deepEqual(results.sort(), ['after 1', 'after 2', 'before 1', 'before 2']);
  },
);
