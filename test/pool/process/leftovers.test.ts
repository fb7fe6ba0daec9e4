import assert from 'node:assert/strict';
import { chmodSync, chownSync, existsSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { execa } from 'execa';
import { SERVICE_USER } from '../../support/postgres.ts';
import { project, ROOT, taskModule } from '../../support/project.ts';

test("an error from a module's own timer is not charged to another task's job", async (t) => {
  const app = project(t, { bystander: "async () => { note('running'); await gate('logged'); }" });
  app.write(
    'runners/noisy.js',
    taskModule('() => 1', "gate('throw').then(() => { throw new Error('flush failed'); });"),
  );
  await app.worker();
  await app.run('noisy');
  const id = await app.add('bystander');
  await app.noted('running');
  app.open('throw');
  const { jobId, error } = await app.logged(/uncaught error/);
  app.open('logged');
  assert.deepEqual([jobId, error.message, (await app.finished(id)).errors], [undefined, 'flush failed', []]);
});

test('a job that hangs because its callback threw on a connection from an earlier job shows that error', async (t) => {
  const app = project(t);
  const connection = 'const callbacks = []; let poller;';
  const run = `({ fail }) => new Promise((resolve) => {
    poller ??= setInterval(() => callbacks.pop()?.(), 1);
    callbacks.push(() => resolve(fail ? null.x : 1));
  })`;
  app.write('runners/query.js', taskModule(run, connection));
  await app.worker({ maxAttempts: 1 });
  await app.run('query');
  const { error } = await app.run('query', { fail: true }, { timeout: '500ms' });
  assert.deepEqual([error.cause, error.causedBy.map(({ type }) => type)], ['timeout', ['TypeError']]);
});

test('a job that changes folder does not move the next one', async (t) => {
  const app = project(t, { moves: '(_, { tmpDir }) => process.chdir(tmpDir)', where: '() => process.cwd()' });
  await app.worker();
  await app.run('moves');
  assert.equal((await app.run('where')).result, process.cwd());
});

test("a task's own Queue reaches its worker's database and schema", async (t) => {
  const app = project(t, { child: '() => 1' });
  app.write('runners/parent.js', taskModule("() => new Queue().add('child')", "import { Queue } from 'pg-runner';"));
  await app.worker();
  const { result } = await app.run('parent');
  assert.equal((await app.finished(result.id)).task, 'child');
});

test('a folder that a task has made read-only is still removed, by a user who is not root', async (t) => {
  const app = project(t);
  app.write('own/scratch/locked/file', '');
  app.write('own/folders.mjs', readFileSync(`${ROOT}/dist/pool/process/remove-folder.js`));
  chmodSync(app.folder, 0o755);
  for (const path of SERVICE_USER ? ['own', 'own/scratch', 'own/scratch/locked'] : []) {
    chownSync(app.path(path), SERVICE_USER.uid, SERVICE_USER.gid);
  }
  chmodSync(app.path('own/scratch/locked'), 0o555);
  const script = "import('./folders.mjs').then(({ removeFolder }) => removeFolder('scratch'))";
  await execa(process.execPath, ['-e', script], { cwd: app.path('own'), ...SERVICE_USER });
  assert.equal(existsSync(app.path('own/scratch')), false);
});
