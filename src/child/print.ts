import { Writable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import type { Origin } from '../job/runtime/logger.ts';
import { frame, type Printed, Report } from './protocol.ts';
import { report } from './report.ts';

const CHUNK_SIZE = 65_536;

/**
 * Sends what JavaScript writes to stdout and stderr as frames. Unlike the real streams, frames stay in order with the
 * job's other frames, name their job, and are never lost in a buffer when the process is killed.
 */
export function capturePrinting(currentOrigin: () => Origin | undefined): void {
  for (const [fd, stream] of [[1, 'stdout'] as const, [2, 'stderr'] as const]) {
    const decoder = new StringDecoder();
    const writable = new Writable({
      autoDestroy: false,
      write(chunk: Buffer, _encoding, done) {
        for (let start = 0; start < chunk.length; start += CHUNK_SIZE) {
          const text = decoder.write(chunk.subarray(start, start + CHUNK_SIZE));
          report(frame(Report.Printed, { origin: currentOrigin(), stream, text } satisfies Printed));
        }
        done();
      },
    });
    // As with Node's own streams, `end()` must not silence later jobs. `fd` lets a subprocess inherit the stream.
    const end = (...args: unknown[]) => {
      const callback = typeof args.at(-1) === 'function' ? (args.pop() as () => void) : undefined;
      writable.write(args[0] ?? '', callback);
      process.nextTick(() => writable.emit('finish'));
      return writable;
    };
    Object.assign(writable, { fd, end, destroy: () => writable });
    Object.defineProperty(process, stream, { value: writable, configurable: true, enumerable: true });
  }
}
