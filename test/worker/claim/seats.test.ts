import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { groupSizeOf, splitGroup } from '../../../src/pool/group-size.ts';
import { planSeats } from '../../../src/worker/claim/seats.ts';
import { holds } from '../../support/property.ts';

const [shared, plain] = [{ perChild: 10 }, { perChild: 1 }];
const lane = (module, queue = 'q', dealt = 0) => ({ module, head: { queue }, dealt });

/** The jobs to claim from each lane, given the open seats of each of the shared task's children. */
function plan(lanes, seats, plainSlots = 0) {
  const planned = planSeats(lanes, ({ dealt }) => dealt, {
    groupSize: ({ perChild }) => perChild,
    slots: seats.map((open) => ({ module: shared, groupSize: 10, queue: 'q', seats: open })),
    mostSeats: Infinity,
    slotsOfQueue: (queue) => (queue === 'q' ? seats.length : plainSlots),
    slotsOfTask: (module) => (module === shared ? seats.length : plainSlots),
  });
  return lanes.map((each) => planned.get(each));
}

test("a shared task's lanes split its open seats, and get a whole group for each free slot", () => {
  assert.deepEqual(plan([lane(shared, 'q', 2)], [3, 4]), [27]);
  assert.deepEqual(plan([lane(shared), lane(shared, 'other')], [3, 4]), [4, 3]);
});

test('the emptiest shared child is left to drain only for a lane that is owed a slot', () => {
  assert.deepEqual(plan([lane(plain), lane(shared)], [3, 4]), [undefined, 3]);
  assert.deepEqual(plan([lane(shared), lane(plain, 'other')], [3, 4]), [3, undefined]);
  assert.deepEqual(plan([lane(shared), lane(plain)], [3, 4]), [7, undefined], 'it is younger');
  assert.deepEqual(plan([lane(plain, 'q', 1), lane(shared)], [3, 4]), [undefined, 7], 'it has been dealt one');
  assert.deepEqual(plan([lane(plain), lane(shared)], [3, 4], 1), [undefined, 7], 'it is only one behind');
});

test('whichever workers run a suspect, its groups shrink, and its fourth rerun is alone', () => {
  holds(
    fc.property(fc.integer({ min: 2, max: 10_000 }), (perChild) => {
      const sizeAt = (reruns, known) => groupSizeOf({ policy: { perChild, maxAttempts: 2, reruns } }, known);
      assert.deepEqual([sizeAt(0), sizeAt(4), sizeAt(4, perChild)], [perChild, 1, 1]);
      for (const reruns of [1, 2, 3])
        assert.ok(sizeAt(reruns) >= 1 && sizeAt(reruns) <= splitGroup(sizeAt(reruns - 1)));
    }),
  );
});
