import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { examples, linkPackages } from '../support/examples.ts';

test("the tutorial's application gets its result, makes its schedule and exits", async (t) => {
  const server = createServer(({ url }, response) => response.writeHead(url === '/gone' ? 404 : 200).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const app = examples(t, 'docs/tutorial.md');
  linkPackages(app, 'tsx');
  await app.workerProcess();

  assert.equal((await app.node(['--import', 'tsx', 'app.ts', url])).stdout, '200');
  assert.deepEqual((await app.queue.schedules())[0].payload, { url });
  const { status, attempt } = await app.run('check', { url: `${url}/gone` });
  assert.deepEqual([status, attempt], ['failed', 1]);
});
