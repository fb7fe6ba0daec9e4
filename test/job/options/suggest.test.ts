import assert from 'node:assert/strict';
import { test } from 'node:test';
import { nearest } from '../../../src/job/options/suggest.ts';
import { project } from '../../support/project.ts';

test('a typo gets a suggestion, and an unrelated word gets none', () => {
  const names = ['ttl', 'key', 'delay', 'runAt', 'maxAttempts', 'mail/send-invoice'];
  for (const [word, expected] of [
    ['dealy', 'delay'],
    ['TTL', 'ttl'],
    ['run_at', 'runAt'],
    ['attempts', 'maxAttempts'],
    ['cron', undefined],
    ['id', undefined],
    ['', undefined],
    ['mail/send-welcome', undefined],
  ]) {
    assert.equal(nearest(word, names), expected, word);
  }
});

test('an option, a command and a task that are like no other are named without a suggestion', async (t) => {
  const app = project(t, { double: '() => 1' });
  await assert.rejects(app.queue.add('double', {}, { cron: '@daily' }), { message: 'Unknown option "cron"' });
  assert.equal((await app.cli(['queues', 'delete'])).stderr, "error: unknown command 'delete'");
  await app.cli(['start', '--once']);
  assert.equal((await app.cli(['enqueue', 'geocode'])).stderr, 'warning: no worker has had a task "geocode" yet');
});
