import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Compiler } from '../../dist/compiler/compiler.js';
import { scan } from '../../dist/compiler/scan.js';
import { project } from '../support/project.ts';

test('require is found after a spread, but not as a method or in a comment', () => {
  const code = "a = { ...require('./a') }; b.require('./b'); $require('./c');\n// require('./d')\nrequire ('./e');";
  assert.deepEqual(scan(code).requires, ['./a', './e']);
});

test('a large minified file with many imports compiles in seconds', (t) => {
  const app = project(t);
  app.write('package.json', '{}');
  app.write('large.ts', `export const all = [${`() => import(name + '${'x'.repeat(100)}'),`.repeat(20_000)}];`);
  const compiler = new Compiler();
  t.after(() => compiler.close());
  const began = Date.now();
  assert.equal(compiler.compile([app.path('large.ts')]).entries[0].problem, undefined);
  assert.ok(Date.now() - began < 30_000);
});
