import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsLinux, needsServer } from '../support/needs.ts';
import { SEED } from '../support/property.ts';
import { runSchedulingChaos, SCHEDULING_FAULTS } from './scheduling.ts';

const needs = { skip: needsLinux.skip || needsServer.skip };

test('through faults, the last payload runs last, and each signal, tick and death counts once', needs, async (t) => {
  const faults = [...SCHEDULING_FAULTS, 'kill a worker', 'kill a child', 'kill a worker'];
  const { violations, counts } = await runSchedulingChaos(t, { seed: SEED, faults });
  t.diagnostic(JSON.stringify(counts));
  assert.deepEqual(violations, []);
  assert.deepEqual(
    counts.map(({ task }) => task),
    ['doomed', 'inbox', 'mourn', 'reindex', 'ticked'],
  );
});
