import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import * as built from 'pg-runner';
import { captureError } from '../../../src/job/errors/capture.ts';
import { NoRetryError, RunnerError, TaskFailedError, TaskTimeoutError } from '../../../src/job/errors/classes.ts';
import { TaskException } from '../../../src/job/errors/exception.ts';
import { matchError } from '../../../src/job/errors/match.ts';
import { holds } from '../../support/property.ts';

class Declined extends Error {}
const stored = (thrown) => new TaskException(JSON.parse(JSON.stringify(captureError(thrown))));

test('an error keeps its class name, message, stack and module', () => {
  const error = stored(new Declined('no funds'));
  assert.equal(String(error), 'Declined: no funds');
  assert.equal(error.module, fileURLToPath(import.meta.url));
  assert.match(error.stack, /capture\.test\.ts:\d+/);
  assert.equal(stored(new DOMException('gone', 'AbortError')).type, 'AbortError');
  assert.equal(stored(new (class Hopeless extends NoRetryError {})()).type, 'Hopeless');
});

test('an error that holds a cycle, a function and a BigInt survives', () => {
  const error = Object.assign(new TypeError('bad'), { big: 5n, call() {}, bytes: Buffer.alloc(9) });
  error.self = error;
  assert.deepEqual(stored(error).args, { big: '5n', call: '[Function: call]', bytes: '[9 bytes]', self: '[cycle]' });
});

test('anything may be thrown', () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const hostile = Object.defineProperties(
    {},
    Object.fromEntries(
      ['name', 'message', 'stack', 'code', 'cause'].map((key) => [key, { enumerable: true, get: () => assert.fail() }]),
    ),
  );
  assert.deepEqual(
    ['text', undefined, 42, { status: 500 }].map((thrown) => String(stored(thrown))),
    ['Error: text', 'Error: undefined', 'Error: 42', 'Error: {"status":500}'],
  );
  for (const thrown of [proxy, hostile, Object.create(null), Symbol('s')]) {
    assert.equal(stored(thrown).type, 'Error');
    assert.equal(matchError(thrown, { retryOn: [Error, 'x'], noRetryOn: ['y'] }), 'neither');
  }
});

test('whatever is thrown becomes bounded JSON that can be rebuilt', () => {
  const anything = fc.anything({
    withBigInt: true,
    withMap: true,
    withSet: true,
    withDate: true,
    withTypedArray: true,
    withNullPrototype: true,
    withBoxedValues: true,
    withSparseArray: true,
  });
  holds(
    fc.property(anything, fc.boolean(), (value, wrapped) => {
      const error = stored(wrapped ? Object.assign(new Error('x', { cause: value }), { value }) : value);
      assert.ok(error.toError() instanceof Error);
    }),
  );
  const wide = Object.fromEntries(Array.from({ length: 1000 }, (_, i) => [i, 'x'.repeat(100_000)]));
  const huge = stored(Object.assign(new Error('y'.repeat(10_000_000)), { wide, again: [wide, wide] }));
  assert.ok(JSON.stringify(huge).length < 100_000);
  assert.match(huge.stack, /capture\.test\.ts/);
});

test('secrets are redacted, by key, in URLs and in headers', () => {
  const error = Object.assign(new Error('cannot reach postgres://app:hunter@2@db/x?token=hunter3'), {
    password: 'hunter4',
    config: {
      headers: { Authorization: 'hunter5', 'x-api-key': 'hunter6' },
      url: new URL('https://u:hunter7@h/'),
      retries: 3,
    },
    raw: 'GET / HTTP/1.1\r\nAuthorization: Bearer hunter8\r\n',
  });
  assert.doesNotMatch(JSON.stringify(stored(error)), /hunter/);
  assert.equal(stored(error).message, 'cannot reach postgres://app:[redacted]@db/x?token=[redacted]');
  assert.equal(stored(error).args.config.retries, 3);
});

test('causes and the members of an AggregateError are kept, and a loop of causes ends', () => {
  const inner = new RangeError('inner');
  const outer = new Error('outer', { cause: new AggregateError([inner, 'second'], 'both') });
  inner.cause = outer;
  const rebuilt = stored(outer).toError();
  assert.ok(rebuilt.cause instanceof AggregateError);
  assert.deepEqual(rebuilt.cause.errors.map(String), ['RangeError: inner', 'Error: second']);
});

test('toError rebuilds built-in classes, ours and those given, and otherwise falls back', () => {
  const declined = stored(Object.assign(new Declined('no funds'), { code: 51, toString: 1 }));
  assert.ok(stored(new TypeError('x')).toError() instanceof TypeError);
  assert.ok(stored(new TaskTimeoutError('x')).toError() instanceof TaskTimeoutError);
  assert.ok(declined.toError([Declined]) instanceof Declined);
  assert.equal(declined.toError([Declined]).code, 51);
  assert.ok(declined.toError() instanceof TaskFailedError);
  assert.equal(String(declined.toError()), 'TaskFailedError: Declined: no funds');
  assert.equal(declined.toError().stack, declined.stack);
});

test("errors match across two copies of the package, and a user's subclass matches only itself", () => {
  class Theirs extends built.NoRetryError {}
  assert.notEqual(built.NoRetryError, NoRetryError);
  assert.ok(new Theirs() instanceof NoRetryError && new Theirs() instanceof RunnerError);
  assert.equal(matchError(new Theirs(), {}), 'noRetry');
  assert.ok(!(new NoRetryError() instanceof Theirs) && !(new Theirs() instanceof TaskTimeoutError));
});

test('secrets are redacted wherever clients keep them, and what only looks alike is left', () => {
  for (const secret of [
    '{"user":"a","password":"hunter\\"2"}',
    'password=hunter2&user=a',
    'host=h password=hunter2',
    'Authorization: Basic hunter2',
    'sent Bearer hunter2hunter2hunter2',
    'https://hunter2@github.com/a',
    'postgres://u:ab/hunter2@h/db',
    ['Authorization', 'hunter2'],
    [['x-api-key', 'hunter2']],
  ]) {
    assert.doesNotMatch(JSON.stringify(stored(Object.assign(new Error(), { data: secret })).args), /hunter/);
  }
  for (const text of [
    'http://localhost:3000?email=a@b.com',
    "Unexpected token '<'",
    'token: expired',
    'postgres://app@h:5432/db',
  ]) {
    assert.equal(stored(text).message, text);
  }
});

test('toError finds a class whose name is not its own', () => {
  class NotFound extends Error {
    name = 'HTTP_ERROR';
  }
  const rebuilt = stored(new NotFound('gone')).toError([NotFound]);
  assert.deepEqual([rebuilt instanceof NotFound, String(rebuilt)], [true, 'HTTP_ERROR: gone']);
});
