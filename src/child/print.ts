import { Writable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import type { Origin } from '../job/runtime/logger.ts';
import { frame, type Printed, Report } from './protocol.ts';
import { report } from './report.ts';

const PIECE = 65_536;

/**
 * Sends what JavaScript writes to stdout and stderr as frames. Unlike the real streams, those are in order with the
 * jobs' own frames, name their job, and are never left in a buffer when the process is killed.
 */
export function capturePrinting(originNow: () => Origin | undefined): void {
  for (const [fd, stream] of [[1, 'stdout'] as const, [2, 'stderr'] as const]) {
    const decoder = new StringDecoder();
    const writable = new Writable({
      autoDestroy: false,
      write(chunk: Buffer, _encoding, done) {
        for (let start = 0; start < chunk.length; start += PIECE) {
          const text = decoder.write(chunk.subarray(start, start + PIECE));
          report(frame(Report.Printed, { origin: originNow(), stream, text } satisfies Printed));
        }
        done();
      },
    });
    // As with Node's own, ending it must not silence later jobs. `fd` lets a subprocess inherit it.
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
