import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { FrameReader, frame, jobFrame, parseJobFrame } from '../../src/child/protocol.ts';
import * as reports from '../../src/pool/read-frames.ts';
import { anyJson, anyText, holds } from '../support/property.ts';

test('frames are read back whole, however the stream is cut', () => {
  holds(
    fc.property(fc.array(anyJson), fc.integer({ min: 1, max: 40 }), (bodies, size) => {
      const stream = bodies.map((body) => frame('x', body)).join('');
      const reader = new FrameReader();
      const read = [];
      for (let i = 0; i < stream.length; i += size) read.push(...reader.push(stream.slice(i, i + size)));
      assert.deepEqual(
        read,
        bodies.map((body) => `x${JSON.stringify(body)}`),
      );
    }),
  );
});

test('a job survives its frame', () => {
  holds(
    fc.property(
      fc.bigInt({ min: 1n }),
      fc.nat(),
      fc.nat(),
      fc.nat(),
      fc.json(),
      (id, token, attempt, maxAttempts, payload) => {
        const job = { id: String(id), token, attempt, maxAttempts, payload };
        assert.deepEqual(parseJobFrame(jobFrame(job.id, token, attempt, maxAttempts, payload).slice(0, -1)), job);
      },
    ),
  );
});

test('an oversized frame is refused before its end arrives', () => {
  const reader = new FrameReader(10);
  assert.deepEqual(reader.push('0123456789'), []);
  assert.throws(() => reader.push('x'), /size limit/);
});

test('whatever a child sends, a reader gives plain data or throws an ordinary error', () => {
  const keys = fc.constantFrom(
    'origin',
    'jobId',
    'task',
    'text',
    'stream',
    'cause',
    'error',
    'type',
    'message',
    'args',
    'causedBy',
    'job',
    'index',
    'about',
    '__proto__',
  );
  const nearMiss = fc
    .dictionary(keys, fc.oneof(anyJson, fc.constantFrom('stdout', 'error', 'readStep')))
    .map((value) => JSON.stringify(value));
  holds(
    fc.property(fc.oneof(anyText, nearMiss), fc.option(anyText), (head, tail) => {
      for (const read of Object.values(reports)) {
        let value: unknown;
        try {
          value = read(`x${head}${tail === null ? '' : `\t${tail}`}`);
        } catch (error) {
          assert.match(error.name, /^(Usage|Syntax|Range)Error$/);
        }
        assert.ok(typeof value !== 'string' || !value.includes('\0'));
        assert.deepEqual(structuredClone(value), value);
      }
    }),
  );
});
