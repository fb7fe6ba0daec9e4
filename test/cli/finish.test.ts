import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { execa } from 'execa';
import { COMMANDS } from '../../dist/cli/commands.js';
import { createProgram } from '../../dist/cli/program.js';
import { needsProgram } from '../support/needs.ts';
import { CLI, project } from '../support/project.ts';

function onTerminal(app, args: string, env = {}) {
  const variables = {
    DATABASE_URL: app.databaseUrl,
    RUNNER_SCHEMA: app.schema,
    TERM: 'xterm',
    CI: undefined,
    NO_COLOR: undefined,
    FORCE_COLOR: undefined,
    ...env,
  };
  return execa('script', ['-qec', `"${process.execPath}" "${CLI}" ${args}`, '/dev/null'], {
    cwd: app.folder,
    env: variables,
  });
}

test("each command's help has examples, which use only commands and flags that exist", async (t) => {
  const all = (specs) => specs.flatMap((spec) => [spec, ...all(spec.commands ?? [])]);
  for (const { usage, examples } of all(COMMANDS)) {
    assert.ok(examples.length > 0, usage);
    for (const example of examples) {
      const words = [...example.split('#')[0].matchAll(/'(.*?)'|\S+/g)].map(([word, quoted]) => quoted ?? word);
      const program = createProgram();
      const reached = new Error('reached');
      program.hook('preAction', () => Promise.reject(reached));
      await assert.rejects(program.parseAsync(words, { from: 'user' }), reached, example);
    }
  }
  assert.match((await project(t).cli(['jobs', 'retry', '--help'])).stdout, /Examples:\n {2}runner jobs retry 41 42/);
});

test('a mistyped command or flag gets a suggestion', async (t) => {
  const app = project(t);
  for (const [args, nearest] of [
    [['strat'], 'start'],
    [['jobs', 'lst'], 'list'],
    [['queues', 'puase', 'a'], 'pause'],
    [['start', '--wach'], '--watch'],
  ]) {
    const { exitCode, stderr } = await app.cli(args);
    assert.deepEqual([exitCode, stderr.includes(`Did you mean ${nearest}?`)], [2, true], stderr);
  }
});

test(
  'on a terminal, start says what it is using, in colour unless NO_COLOR is set',
  needsProgram('script'),
  async (t) => {
    const app = project(t, { a: '() => 1', b: '() => 1' });
    const args = 'start --once --concurrency 3 --timeout 1m';
    const [coloured, plain] = [await onTerminal(app, args), await onTerminal(app, args, { NO_COLOR: '1' })];
    assert.match(
      plain.stdout,
      /database +postgres:.*\n +tasks +a, b\s+queues +all\s+limits +3 at once; by default timeout 1m, memory uncapped, attempts 20/s,
    );
    assert.deepEqual(
      [coloured, plain].map(({ stdout }) => stdout.includes('\x1b[')),
      [true, false],
    );
  },
);

test('long work shows a bar, and a reader that leaves early is no error', needsProgram('script'), async (t) => {
  const app = project(t);
  app.write('many.jsonl', `${JSON.stringify({ text: 'x'.repeat(150) })}\n`.repeat(12_000));
  assert.match((await onTerminal(app, 'enqueue a --file many.jsonl >/dev/null')).stdout, /█+░+ +\d\d%/);
  assert.match(
    (await onTerminal(app, 'jobs cancel --status pending')).stdout,
    /█+░+ +41% 5000\/12000 cancelled.*Cancelled 12,000 jobs/s,
  );
  for (const command of ['enqueue a --file many.jsonl', 'jobs list --limit 5000 --json']) {
    assert.match((await onTerminal(app, `${command} 2>errors | head -1`)).stdout, /^(\d+|\[)\s*$/);
    assert.doesNotMatch(readFileSync(app.path('errors'), 'utf8'), /error|EPIPE/i);
  }
});

test('init overwrites nothing, and ignores the database once, however .gitignore was saved', async (t) => {
  for (const [before, after] of [
    ['dist', 'dist\n.runner/\n'],
    ['\ufeffdist\r\n', '\ufeffdist\r\n.runner/\r\n'],
    ['\ufeff/.runner\r\n', '\ufeff/.runner\r\n'],
  ]) {
    const app = project(t, { hello: '() => "mine"' });
    app.write('.gitignore', before);
    for (const cwd of [app.folder, app.path('runners')]) assert.equal((await app.cli(['init'], { cwd })).exitCode, 0);
    assert.deepEqual(
      [readFileSync(app.path('.gitignore'), 'utf8'), readdirSync(app.path('runners'))],
      [after, ['hello.js']],
    );
  }
});

test('init uses the runners folder that the config file names', async (t) => {
  const app = project(t);
  app.write('runner.config.ts', "export default { runners: 'src/jobs' };");
  await app.cli(['init']);
  assert.deepEqual(readdirSync(app.path('src/jobs')), ['hello.ts']);
});
