// Each program of the corpus runs under tsc and Node, under tsx, and as a task. The task must agree with the first that runs.
import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { execa } from 'execa';
import { project, ROOT } from '../support/project.ts';
import { CASES, FILES, PROJECTS } from './corpus.ts';

const TSX = ['--import', pathToFileURL(join(ROOT, 'node_modules/tsx/dist/loader.mjs')).href];

/** Prints what each task in a folder gives, leaving out those that fail. */
const DRIVER = `const [folder, extension, ...names] = process.argv.slice(2);
  const results = {};
  process.on('uncaughtException', () => {});
  for (const name of names) {
    try {
      const { default: exported } = await import(\`./\${folder}/\${name}.\${extension}\`);
      results[name] = await (exported.default ?? exported)();
    } catch {}
  }
  process.stdout.write(JSON.stringify(results), () => process.exit());`;

function corpusProject(t, { type, options }) {
  const app = project(t);
  const compilerOptions = {
    outDir: 'dist',
    rootDir: '.',
    allowJs: true,
    resolveJsonModule: true,
    types: [],
    paths: { '@/*': ['./*'] },
    ...options,
  };
  app.write('package.json', JSON.stringify({ type, imports: { '#lib/*': './lib/*' } }));
  app.write('tsconfig.json', JSON.stringify({ compilerOptions, include: ['runners', 'lib', 'loc', 'lib/*.json'] }));
  app.write('driver.mjs', DRIVER);
  for (const [file, source] of Object.entries(FILES)) app.write(file, source);
  for (const [name, source] of Object.entries(CASES)) app.write(`runners/${name}.ts`, source);
  symlinkSync(app.path('packages/shared'), app.path('node_modules/shared'));
  return app;
}

async function resultsOf(app, nodeFlags, folder, extension) {
  const { stdout, stderr } = await app.node([...nodeFlags, 'driver.mjs', folder, extension, ...Object.keys(CASES)]);
  assert.ok(stdout, stderr);
  return JSON.parse(stdout);
}

const judged = new Set();

for (const [name, settings] of Object.entries(PROJECTS)) {
  test(`a task gives what it gives under tsc or tsx, with the usual tsconfig of ${name}`, async (t) => {
    const app = corpusProject(t, settings);
    // Types are not checked, so the errors that it prints do not matter.
    await execa(join(ROOT, 'node_modules/.bin/tsc'), { cwd: app.folder, reject: false });
    const [underTsc, underTsx] = await Promise.all([
      resultsOf(app, [], 'dist/runners', 'js'),
      resultsOf(app, TSX, 'runners', 'ts'),
    ]);
    const expected = { ...underTsx, ...underTsc };
    assert.ok(Object.keys(underTsx).length > 30 && (settings.options.noEmit || Object.keys(underTsc).length > 30));

    await app.worker({ maxAttempts: 1, timeout: '20s' });
    const actual = {};
    for (const task of Object.keys(expected)) {
      judged.add(task);
      const problem = app.logs.find((line) => line.task === task && line.level === 50)?.msg;
      const job = problem ? undefined : await app.run(task);
      actual[task] = problem ?? (job.error ? String(job.error) : job.result);
    }
    for (const [task, setting] of Object.entries(settings.refused ?? {})) {
      assert.match(actual[task], new RegExp(`does not load.*"${setting}"`));
      delete expected[task];
    }
    const differences = Object.keys(expected).filter((task) => !isDeepStrictEqual(actual[task], expected[task]));
    assert.deepEqual(
      differences.map((task) => `${task}: ${JSON.stringify(actual[task])}, not ${JSON.stringify(expected[task])}`),
      [],
    );
  });
}

test('each program of the corpus runs under tsc or tsx in some project', () => {
  assert.deepEqual(
    Object.keys(CASES).filter((name) => !judged.has(name)),
    [],
  );
});
