import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { execa } from 'execa';
import { needsProgram } from '../../support/needs.ts';
import { project, ROOT } from '../../support/project.ts';

/** A project with the files of one section of the page. */
function recipe(t, heading) {
  const app = project(t);
  const section = readFileSync(join(ROOT, 'docs/tenants.md'), 'utf8')
    .split('\n## ')
    .find((text) => text.startsWith(heading));
  for (const [, source, file] of section.matchAll(/```ts\n(\/\/ (\S+\.ts)\n.*?)```/gs)) app.write(file, source);
  return app;
}

test("a customer's webhook script has that customer's token and hosts", needsProgram('bwrap'), async (t) => {
  const app = recipe(t, "Customers' webhook scripts");
  const received = [];
  const server = createServer(async (request, response) => {
    received.push([request.headers.authorization, (await request.toArray()).join('')]);
    response.writeHead(202).end();
  }).listen(0, '127.0.0.1');
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const host = `127.0.0.1:${server.address().port}`;
  app.write(
    'customers.js',
    `export const findCustomer = async (key) => ({ token: 'token-of-' + key, hosts: key === 'new' ? ['127.0.0.1:1'] : ['${host}'] });`,
  );
  await app.workerProcess();
  const example = readFileSync(app.path('example-script.ts'), 'utf8');
  const run = (key, id, script = example) =>
    app.run('untrusted/webhook', { script, event: { id, notify: `http://${host}` } }, { key, maxAttempts: 1 });

  for (const [id, key] of ['acme', 'zenith', 'acme'].entries()) {
    const { result, error } = await run(key, id);
    assert.equal(error ?? result, 202);
  }
  const refused = await run('new', 3);
  assert.match((await app.queue.output(refused.id))[0].output, new RegExp(`${host} was refused`));
  assert.deepEqual(received, [
    ['Bearer token-of-acme', 'Order 0 is paid'],
    ['Bearer token-of-zenith', 'Order 1 is paid'],
    ['Bearer token-of-acme', 'Order 2 is paid'],
  ]);
  const { error } = await run('acme', 4, 'export default () => { throw new Error(process.env.TOKEN); }');
  assert.match(error.stack, /^Error: \[redacted\]\n.*script\.ts:1:/);
});

test('the judge reports output, exit code, time and memory', needsProgram('bwrap', 'python3'), async (t) => {
  const app = recipe(t, 'A judge');
  await app.workerProcess();
  const { judge } = await import(app.path('judge.ts'));
  const run = (program) => judge(app.queue, program, '2 3\n', '5\n');

  const { cpuTime, peakMemory, ...accepted } = await run(`import time
held = b'x' * 100_000_000
began = time.process_time()
while time.process_time() < began + 0.3: pass
print(sum(map(int, input().split())))`);
  assert.deepEqual(accepted, { verdict: 'accepted', stdout: '5\n', stderr: '', exitCode: 0, signal: null });
  assert.ok(
    cpuTime > 280 && cpuTime < 1000 && peakMemory > 120e6 && peakMemory < 200e6,
    `${cpuTime} ms, ${peakMemory} B`,
  );
  assert.equal((await run('print(6)')).verdict, 'wrong answer');
  const { verdict, exitCode } = await run('print(5); exit(3)');
  assert.deepEqual([verdict, exitCode], ['runtime error', 3]);
  assert.equal((await run('while True: print(5)')).verdict, 'runtime error');
  assert.equal((await run('while True: pass')).verdict, 'time limit');
  assert.equal((await run("held = b'x' * 600_000_000; print(5)")).verdict, 'memory limit');
});

test('Chromium prints a page', needsProgram('bwrap', 'chromium', 'pdftotext'), async (t) => {
  const app = recipe(t, 'Chromium');
  await app.workerProcess();
  const { id, error } = await app.run(
    'untrusted/html-to-pdf',
    { html: '<script>document.write(6 * 7)</script>' },
    { maxAttempts: 1 },
  );
  assert.equal(error, null);
  assert.equal((await execa('pdftotext', [app.path(`pdfs/${id}/page.pdf`), '-'])).stdout.trim(), '42');
});
