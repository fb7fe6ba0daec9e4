import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { project, ROOT } from '../support/project.ts';

test('the demo processes a folder, and shows what became of each job that misbehaves', async (t) => {
  const app = project(t);
  app.write('input/a.txt', 'abc');
  app.write('input/deep/b.txt', 'b'.repeat(10_000));
  const { stdout, stderr, exitCode } = await app.node(
    ['--import', 'tsx', join(ROOT, 'runners/_demo.ts'), app.path('input')],
    { cwd: ROOT },
  );
  assert.equal(exitCode, 0, stderr);
  for (const line of [
    /checksum +2 of 2 completed +a\.txt: .*ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad/,
    /compress +2 of 2 completed +10,003 bytes became \d\d bytes/,
    /runaway +failed, attempt 1 +TaskTimeoutError/,
    /segfault +crashed, attempt 1 +WorkerCrashedError: .*SIGSEGV/,
    /flaky +completed, attempt 3/,
    /mail\/send +failed, attempt 1 +NoRetryError/,
  ]) {
    assert.match(stdout, line);
  }
});
