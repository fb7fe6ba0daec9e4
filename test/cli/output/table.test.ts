import assert from 'node:assert/strict';
import { test } from 'node:test';
import { formatTable } from '../../../src/cli/output/table.ts';

test('columns line up by the width that their text has on a terminal', () => {
  const rows = [
    ['TASK', 'JOBS'],
    ['請求書', 1],
    ['e\u0301🎉', 20],
    ['a\tb\nc', ''],
  ];
  assert.deepEqual(formatTable(rows).split('\n'), ['TASK    JOBS', '請求書  1', 'e\u0301🎉     20', 'a b c']);
});
