import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { encodePayload, payloadFromText } from '../../../src/job/json/parse.ts';
import { anyJson, holds } from '../../support/property.ts';

const nested = (levels) => Array.from({ length: levels }).reduce((inner) => [inner], 1);

test('any JSON value comes back as it went in, as one line that Postgres can store', () => {
  holds(
    fc.property(anyJson, (value) => {
      const text = encodePayload(value);
      assert.deepEqual(JSON.parse(text), value);
      assert.doesNotMatch(text, /[\0\n\p{Cs}]/u);
      assert.equal(payloadFromText(text), text);
    }),
  );
});

test('toJSON is honoured, undefined properties are dropped, and no payload is an empty object', () => {
  const value = {
    at: new Date(0),
    gone: undefined,
    own: { toJSON: (key) => key },
    point: new (class {
      x = 1;
    })(),
  };
  assert.equal(encodePayload(value), '{"at":"1970-01-01T00:00:00.000Z","own":"own","point":{"x":1}}');
  assert.equal(encodePayload(undefined), '{}');
  assert.equal(encodePayload(null), 'null');
});

test('what is checked is what is stored, even if a getter or toJSON gives something else the second time', () => {
  const once = (first) => {
    const values = [first];
    return () => values.pop() ?? new Map();
  };
  const value = Object.defineProperty({ list: [0, { toJSON: once(1) }] }, 'got', { get: once(2), enumerable: true });
  assert.equal(encodePayload(value), '{"list":[0,1],"got":2}');
});

test('-0, a key named __proto__ and a toJSON that gives its own object are stored as they are', () => {
  const text = '{"__proto__":{"a":-0},"list":[-0,0,"-0"]}';
  assert.equal(encodePayload(JSON.parse(text)), text);
  class Plain {
    calls = 0;
    toJSON() {
      this.calls++;
      return this;
    }
  }
  assert.equal(encodePayload([new Plain()]), '[{"calls":1}]');
});

test('a value that would not survive is refused with its path', () => {
  const cycle = { a: {} };
  cycle.a.back = cycle;
  for (const [value, message] of [
    [{ a: [1, 2n] }, 'payload.a[1] is a BigInt'],
    [{ 'odd key': new Map() }, 'payload["odd key"] is an instance of Map'],
    [[new Set()], 'payload[0] is an instance of Set'],
    [{ file: Buffer.from('x') }, 'payload.file is a Buffer'],
    [{ bytes: new Uint8Array(1) }, 'payload.bytes is an instance of Uint8Array'],
    [{ n: Number.NaN }, 'payload.n is NaN'],
    [{ n: -Infinity }, 'payload.n is a number that a double cannot hold'],
    [{ f() {} }, 'payload.f is a function'],
    [{ s: Symbol() }, 'payload.s is a symbol'],
    [{ e: new Error('x') }, 'payload.e is an instance of Error'],
    [{ p: Promise.resolve() }, 'payload.p is an instance of Promise'],
    [{ d: new Date(Number.NaN) }, 'payload.d is an invalid Date'],
    [[undefined], 'payload[0] is undefined in an array'],
    [cycle, 'payload.a.back is a cycle'],
  ]) {
    assert.throws(
      () => encodePayload(value),
      (error) => error.name === 'PayloadError' && error.message.startsWith(message),
      message,
    );
  }
});

test('the limits are 200 levels and 16 MB, counted in bytes', () => {
  const MB = 1024 * 1024;
  assert.equal(encodePayload(nested(200)).length, 401);
  assert.throws(() => encodePayload(nested(201)), /deeper than the limit of 200 levels/);
  assert.equal(encodePayload('x'.repeat(16 * MB - 2)).length, 16 * MB);
  assert.throws(() => encodePayload('x'.repeat(16 * MB - 1)), /limit of 16 MB/);
  assert.throws(() => encodePayload('é'.repeat(9 * MB)), /limit of 16 MB/);
});

test('a small value that would unfold into terabytes is refused without being unfolded', () => {
  for (const leaf of ['x'.repeat(1000), [], {}]) {
    const bomb = Array.from({ length: 40 }).reduce((inner) => [inner, inner], leaf);
    assert.throws(() => encodePayload(bomb), /limit of 16 MB/);
  }
});

test('an integer in JSON text that a double cannot hold is refused with its path', () => {
  assert.throws(
    () => payloadFromText('{"user":{"id":9007199254740993}}'),
    /payload\.user\.id is a number that a double cannot hold/,
  );
  assert.throws(() => payloadFromText('[1e400]'), /payload\[0\] is a number/);
  const fine = '{"a":9007199254740992,"b":"9007199254740993","c":0.30000000000000004}';
  assert.equal(payloadFromText(fine), fine);
});
