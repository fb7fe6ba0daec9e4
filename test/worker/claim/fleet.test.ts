import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { needsServer } from '../../support/needs.ts';
import { project } from '../../support/project.ts';
import { proxy } from '../../support/proxy.ts';
import { until } from '../../support/until.ts';

const WORKERS = 12;

test(
  'a worker with one slot opens three connections, and a fleet spends few statements on each job of a trickle',
  needsServer,
  async (t) => {
    const app = project(t, { a: '() => {}' });
    const link = await proxy(t);
    let [mostConnections, statements] = [0, 0];
    link.onReply = ({ sent }) => {
      mostConnections = Math.max(mostConnections, link.links.size);
      if (/settle_and_claim|\.announce\(/.test(sent)) statements++;
    };
    await Promise.all(Array.from({ length: WORKERS }, () => app.worker({ databaseUrl: link.url })));
    const [{ started }] = await app.sql('select now() as started');
    const behind = 'select from runner.workers where expires_at - lease <= $1';
    await until('a heartbeat has told each of the others', async () => (await app.sql(behind, [started])).length === 0);

    const trickle = async (jobs) => {
      for (let i = 0; i < jobs; i++) await Promise.all([app.run('a'), sleep(50)]);
    };
    await trickle(5);
    statements = 0;
    await trickle(40);
    t.diagnostic(`${statements / 40} statements for each job, ${mostConnections} connections`);
    assert.ok(mostConnections <= WORKERS * 3, `${mostConnections} connections`);
    // It is about 3 on a quiet machine, and 13 if every worker claims.
    assert.ok(statements / 40 < WORKERS * 0.6, `${statements / 40} statements for each job`);
  },
);
