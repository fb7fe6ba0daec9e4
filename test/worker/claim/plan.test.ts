import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { planClaims } from '../../../src/worker/claim/plan.ts';
import { holds } from '../../support/property.ts';

/** `quick` and `room` are what the worker's capacity says of the lane's task. */
function lane(
  task,
  { age = 0, quick = 0, room = undefined, expectedJobs = 0, maxPrefetch = Infinity, policy = {} } = {},
) {
  const head = { task, queue: '', priority: 0, runAt: 1000 - age, id: 1, dueAt: 0 };
  return { head, module: { quick, room, policy: { maxAttempts: 3, ...policy } }, expectedJobs, maxPrefetch };
}

function claimsFor(queues, slots, held = {}) {
  return planClaims(
    Object.entries(queues).map(([name, lanes]) => ({
      name,
      lanes: lanes.toSorted((a, b) => a.head.runAt - b.head.runAt),
    })),
    {
      slots,
      slotsHeldBy: (name) => held[name] ?? 0,
      quickJobs: ({ quick }) => quick,
      prefetchRoom: ({ room }) => room,
    },
  );
}

/** By task, its slots and the jobs to prefetch. */
function plan(...args) {
  return Object.fromEntries(claimsFor(...args).map(({ head, slots, prefetch }) => [head.task, [slots, prefetch]]));
}

test('nothing is claimed with nothing due, or with no idle child and no room', () => {
  assert.deepEqual(plan({}, 8), {});
  assert.deepEqual(plan({ q: [lane('a'), lane('b', { room: 0 })] }, 0), {});
});

test("a queue's lanes share its slots evenly, and the oldest gets the odd one", () => {
  assert.deepEqual(plan({ q: [lane('young'), lane('old', { age: 9 })] }, 5), { old: [3, 0], young: [2, 0] });
  assert.deepEqual(plan({ q: [lane('young'), lane('old', { age: 9 })] }, 1), { old: [1, 0] });
});

test('a long lane of quick jobs takes more than an even share', () => {
  assert.deepEqual(plan({ q: [lane('a', { age: 1, quick: 50, expectedJobs: 6 }), lane('b')] }, 8), {
    a: [6, 0],
    b: [2, 0],
  });
});

test('slots go to the queue that holds the fewest, and in a tie to the one that has waited longest', () => {
  const queues = { first: [lane('a')], second: [lane('b')] };
  assert.deepEqual(plan(queues, 4, { first: 2 }), { a: [1, 0], b: [3, 0] });
  assert.deepEqual(plan(queues, 1), { a: [1, 0] });
});

test('the room for prefetching is split between queues, and then between lanes', () => {
  const quick = (task) => lane(task, { room: 100 });
  assert.deepEqual(plan({ one: [quick('a'), quick('b')], two: [quick('c')] }, 0), {
    a: [0, 25],
    b: [0, 25],
    c: [0, 50],
  });
});

test('nothing is prefetched past an older lane, or another queue, that needs an idle child', () => {
  const [slow, quick] = [(age) => lane('slow', { age }), lane('quick', { age: 5, room: 100 })];
  assert.deepEqual(plan({ q: [slow(9), quick] }, 0), {});
  assert.deepEqual(plan({ q: [slow(0), quick] }, 0), { quick: [0, 50] });
  assert.deepEqual(plan({ one: [slow(0)], two: [quick] }, 0), {});
});

test("a claim carries its task's attempts and limits", () => {
  const concurrency = { limit: 2, perKey: true };
  const [{ maxAttempts, limits }] = claimsFor({ q: [lane('a', { policy: { concurrency } })] }, 1);
  assert.deepEqual([maxAttempts, limits.concurrency], [3, concurrency]);
});

test('any plan uses every idle child once, stays within the room, and leaves its input as it was', () => {
  const anyLane = fc.record({
    age: fc.nat(20),
    quick: fc.nat(20),
    room: fc.option(fc.nat(500), { nil: undefined }),
    expectedJobs: fc.nat(128),
    maxPrefetch: fc.constantFrom(0, 8, Infinity),
  });
  const anyQueues = fc.array(fc.array(anyLane, { minLength: 1, maxLength: 5 }), { minLength: 1, maxLength: 4 });
  holds(
    fc.property(anyQueues, fc.nat(32), (given, slots) => {
      const queues = Object.fromEntries(
        given.map((lanes, q) => [`q${q}`, lanes.map((own, i) => lane(`${q}.${i}`, own))]),
      );
      const before = structuredClone(queues);
      const claims = claimsFor(queues, slots);
      const sum = (of) => claims.reduce((total, claim) => total + of(claim), 0);
      assert.equal(
        sum((claim) => claim.slots),
        slots,
      );
      assert.ok(sum(({ prefetch, module }) => prefetch && prefetch / module.room) <= 1 + 1e-9);
      assert.ok(claims.every((claim) => claim.slots >= 0 && claim.prefetch >= 0 && claim.slots + claim.prefetch > 0));
      assert.deepEqual(queues, before);
    }),
  );
});

test('among very many queues, the first that hold no slot get one each, or several for very quick jobs', () => {
  const crowd = (options) => Object.fromEntries(Array.from({ length: 100 }, (_, i) => [`q${i}`, [lane(i, options)]]));
  assert.deepEqual(plan(crowd(), 3, { q1: 1 }), { 0: [1, 0], 2: [1, 0], 3: [1, 0] });
  assert.deepEqual(plan(crowd({ quick: 50, expectedJobs: 8 }), 10), { 0: [8, 0], 1: [2, 0] });
  assert.deepEqual(plan(crowd({ room: 64 }), 0), { 0: [0, 32], 1: [0, 32] });
});

test('a plan reads only the first of endless queues and lanes', () => {
  function* endless(make) {
    for (let i = 0; i < 100; i++) yield make(i);
    assert.fail('It has read too far');
  }
  const capacity = { slots: 8, slotsHeldBy: () => 0, quickJobs: () => 0, prefetchRoom: () => 4096 };
  const queue = (name) => ({ name, lanes: endless(lane) });
  for (const queues of [endless(queue), [queue('only')]])
    assert.equal(planClaims(queues, capacity).filter(({ slots }) => slots === 1).length, 8);
});
