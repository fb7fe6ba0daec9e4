import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { test } from 'node:test';
import { needsProgram } from '../../support/needs.ts';
import { pdfOf } from '../../support/pdf.ts';
import { project } from '../../support/project.ts';

const needsSandbox = needsProgram('bwrap');

test('a sandboxed task converts a PDF with pdftotext', needsProgram('bwrap', 'pdftotext'), async (t) => {
  const app = project(t);
  app.write(
    'runners/untrusted/pdf/to-text.ts',
    `import { execFileSync } from 'node:child_process';
    import { readdirSync } from 'node:fs';
    import { task } from 'pg-runner';
    import { z } from 'zod';
    import { NAME } from './_names.ts';
    export default task({
      payload: z.object({ upload: z.string() }),
      run(_, { inputDir, outputDir }): string[] {
        execFileSync('pdftotext', [inputDir + '/in.pdf', outputDir + '/' + NAME]);
        return readdirSync(inputDir + '/..').filter((name) => name === 'other');
      },
    });`,
  );
  app.write('runners/untrusted/pdf/_names.ts', "export const NAME: string = 'out.txt';");
  app.write(
    'runner.config.ts',
    "export default { sandbox: { 'untrusted/pdf/*': { input: 'uploads/{payload.upload}', output: 'texts/{jobId}' } } };",
  );
  app.write('uploads/mine/in.pdf', pdfOf('Hello from the sandbox'));
  app.write('uploads/other/in.pdf', pdfOf('Not yours'));
  await app.workerProcess();
  const { id, result, errors } = await app.run('untrusted/pdf/to-text', { upload: 'mine' });
  assert.deepEqual([errors.map(String), result], [[], []]);
  assert.equal(readFileSync(app.path(`texts/${id}/out.txt`), 'utf8').trim(), 'Hello from the sandbox');
});

async function evaluating(t) {
  const app = project(t);
  app.write(
    'runners/untrusted/a.js',
    `import fs from 'node:fs'; import cp from 'node:child_process';
    export default ({ code }, ctx) => eval(code);`,
  );
  app.write('in/good/file', 'text');
  const grant = {
    input: app.path('in/{payload.from}'),
    output: app.path('out/{jobId}'),
    tmpSize: '2MB',
    maxAttempts: 1,
  };
  await app.worker({ sandbox: { 'untrusted/*': grant } });
  return { app, run: (code, from: unknown = 'good') => app.run('untrusted/a', { code, from }) };
}

test('a payload can only choose among the folders that the operator meant', needsSandbox, async (t) => {
  const { app, run } = await evaluating(t);
  symlinkSync(app.folder, app.path('in/link'));
  const list = 'fs.readdirSync(ctx.inputDir)';
  assert.deepEqual((await run(list)).result, ['file']);
  for (const from of ['..', '.', '', '../runners', 'good/..', '/etc', 'a\0b', null, ['good'], 'link']) {
    assert.equal((await run(list, from)).error.cause, 'bad-payload', String(from));
  }
  assert.match((await run(list, 'absent')).error.message, /no input folder/);
  assert.equal((await run("fs.writeFileSync(ctx.inputDir + '/file', '')")).error.args.code, 'EROFS');
});

test('only the plain files of a completed attempt leave a sandbox', needsSandbox, async (t) => {
  const { app, run } = await evaluating(t);
  const enter = "process.chdir(ctx.outputDir); fs.writeFileSync('file', 'text');";
  for (const [code, why] of [
    ["fs.symlinkSync('/etc/passwd', 'link')", /link is not a plain file/],
    ["void cp.execSync('mkfifo pipe')", /pipe is not a plain file/],
    ["fs.truncateSync('file', 1e12)", /larger than the limit of 2MB/],
    ["fs.writeFileSync('file', Buffer.alloc(3e6))", /ENOSPC/],
    ["throw new Error('half done')", /half done/],
  ]) {
    const { id, error } = await run(enter + code);
    assert.match(error.message, why);
    assert.equal(existsSync(app.path(`out/${id}`)), false);
  }
  const { id } = await run(
    `${enter} fs.rmSync('file'); fs.writeFileSync('file', '', { mode: 0o4755 }); fs.mkdirSync('a/b', { recursive: true }); fs.chmodSync('a', 0)`,
  );
  assert.deepEqual(readdirSync(app.path(`out/${id}`), { recursive: true }).sort(), ['a', 'a/b', 'file']);
  assert.equal(statSync(app.path(`out/${id}/file`)).mode & 0o7111, 0);
});

test('a grant that is mistaken, or would let a task change trusted code, is refused', needsSandbox, async (t) => {
  const app = project(t);
  for (const name of ['a', 'b']) app.write(`runners/untrusted/${name}.js`, 'export default () => 1;');
  for (const [sandbox, why] of [
    [{ 'pdf/*': {} }, /starts with 'untrusted\/'/],
    [{ 'untrusted/*': { netwrk: true } }, /nearest is .*\.network"/],
    [{ 'untrusted/*': { input: 'in/{id}' } }, /placeholders/],
    [{ 'untrusted/*': { maxMemory: null } }, /size with a unit/],
  ]) {
    await assert.rejects(app.worker({ sandbox }), why);
  }
  await app.worker({
    sandbox: {
      'untrusted/a': { write: [app.folder] },
      'untrusted/b': { read: [app.path('absent')] },
      'untrusted/typo': {},
    },
  });
  for (const complaint of [
    /a\.js does not load.*change the code/,
    /absent, which does not exist/,
    /typo" matches no task/,
  ]) {
    await app.logged(complaint);
  }
});

test(
  'no link among the folders leads output elsewhere, whatever is in the path of the project',
  needsSandbox,
  async (t) => {
    const app = project(t);
    const write = "fs.mkdirSync(outputDir + '/sub'); fs.writeFileSync(outputDir + '/sub/' + name, '');";
    app.write('{odd}/package.json', '{}');
    app.write(
      '{odd}/runners/untrusted/a.mjs',
      `import fs from 'node:fs'; export default ({ name = 'file' }, { outputDir }) => { ${write} };`,
    );
    app.write(
      '{odd}/runner.config.ts',
      "export default { sandbox: { 'untrusted/a': { output: 'up/{payload.u}/out' } } };",
    );
    for (const folder of ['a', 'b/out']) app.write(`{odd}/up/${folder}/.keep`, '');
    app.write('elsewhere/.keep', '');
    for (const link of ['a/out', 'b/out/sub', 'c']) symlinkSync(app.path('elsewhere'), app.path(`{odd}/up/${link}`));
    await app.workerProcess([], { cwd: app.path('{odd}') });
    for (const u of ['a', 'b', 'c']) assert.match((await app.run('untrusted/a', { u })).error.message, /is a link/);
    assert.deepEqual(readdirSync(app.path('elsewhere')), ['.keep']);
    assert.equal((await app.run('untrusted/a', { u: 'd' })).status, 'completed');
    assert.equal(existsSync(app.path('{odd}/up/d/out/sub/file')), true);
  },
);

test('no grant lets a task change what the worker runs, or see its database', needsSandbox, async (t) => {
  const app = project(t, { bystander: '() => 1' });
  const grants = {
    temporary: { write: ['tmp'] },
    config: { write: ['runner.config.ts'] },
    sources: { write: ['src'] },
    everything: { read: ['/'] },
    project: { input: '.' },
  };
  for (const name of Object.keys(grants)) app.write(`runners/untrusted/${name}.js`, 'export default () => 1;');
  const sandbox = Object.fromEntries(Object.entries(grants).map(([name, grant]) => [`untrusted/${name}`, grant]));
  app.write('runner.config.ts', `export default ${JSON.stringify({ sandbox })};`);
  app.write('tmp/.keep', '');
  app.write('src/db.js', 'export default () => 1;');
  app.write('runners/importer.js', "export { default } from '../src/db.js';");
  const worker = await app.workerProcess([], { env: { TMPDIR: app.path('tmp') } });
  for (const complaint of [
    /temporary\.js.*change the code/,
    /config\.js.*change the code/,
    /importer\.js.*can write/,
    /all of \//,
  ]) {
    assert.match(worker.output(), complaint);
  }
  assert.match((await app.run('untrusted/project')).error.message, /whole project/);
  assert.equal((await app.run('bystander')).result, 1);

  app.write('runner.config.ts', "import './runners/untrusted/config.js'; export default {};");
  assert.match((await app.cli(['stats'])).stderr, /only run in a sandbox/);
});

test(
  "in a folder that it may write, a task can replace an earlier job's file, but not make one set-user-id",
  needsSandbox,
  async (t) => {
    const app = project(t);
    app.write('shared/.keep', '');
    app.write(
      'runners/untrusted/a.js',
      `import fs from 'node:fs';
    export default ({ to, mode }) => { fs.copyFileSync('/usr/bin/true', to); fs.chmodSync(to, mode); };`,
    );
    const umask = process.umask(0o077);
    t.after(() => process.umask(umask));
    await app.worker({ maxAttempts: 1, sandbox: { 'untrusted/a': { write: [app.path('shared')] } } });
    const codes = [];
    for (const mode of [0o644, 0o755, 0o4755]) {
      codes.push((await app.run('untrusted/a', { to: app.path('shared/a'), mode })).error?.args.code);
    }
    assert.deepEqual(codes, [undefined, undefined, 'EPERM']);
  },
);
