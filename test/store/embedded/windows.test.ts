import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { test } from 'node:test';
import { project } from '../../support/project.ts';

test('on Windows the embedded database is refused at once, with the ways out', async (t) => {
  const app = project(t);
  app.write(
    'add.js',
    `import { Queue } from 'pg-runner';
    Object.defineProperty(process, 'platform', { value: 'win32' });
    await new Queue().add('a').catch((error) => console.log(String(error)));`,
  );
  const { stdout, stderr } = await app.node(['add.js'], { env: { DATABASE_URL: undefined } });
  assert.match(stdout, /^UsageError: The embedded database .* Windows.* WSL, or set DATABASE_URL/, stderr);
  assert.equal(existsSync(app.path('.runner')), false);
});
