import { Socket, type SocketConstructorOpts } from 'node:net';
import { StringDecoder } from 'node:string_decoder';
import { TaskException } from '../job/errors/exception.ts';
import { settingsOf } from '../job/rules/policy.ts';
import type { RunningJob } from '../job/runtime/host.ts';
import { ChildHost } from './host.ts';
import { memoryFrame } from './own-memory.ts';
import { capturePrinting } from './print.ts';
import {
  type BatchHeader,
  type ChildArgument,
  FrameReader,
  frame,
  ORDERS_FD,
  Order,
  parseJobFrame,
  Report,
} from './protocol.ts';
import { report } from './report.ts';
import { BatchRunner } from './runner.ts';

/** Makes this process a child: it obeys the worker's orders until their pipe closes. */
export function serve(argument: ChildArgument): void {
  const host = new ChildHost(argument);
  const runner = new BatchRunner(host, argument.debug);
  let batch: { header: BatchHeader; jobs: RunningJob[] };

  // The flags are this process's alone: a task's `fork` would pass them on.
  process.execArgv = [];
  capturePrinting(() => runner.origin());
  process.on('uncaughtException', (thrown) => runner.stray(thrown));
  process.on('unhandledRejection', (thrown) => runner.stray(thrown));
  leaveSignalsToWorker();

  readOrders((line) => {
    switch (line[0]) {
      case Order.Job:
        if (batch.jobs.push(parseJobFrame(line)) === batch.header.count) void runner.run(batch.header, batch.jobs);
        break;
      case Order.Batch:
        batch = { header: JSON.parse(line.slice(1)), jobs: [] };
        break;
      case Order.Answer:
        host.hear(JSON.parse(line.slice(1)));
        break;
      case Order.Describe:
        void runner
          .load(JSON.parse(line.slice(1)))
          .then((task) => task && report(frame(Report.Described, settingsOf(task))));
        break;
      case Order.Abort:
        report(frame(Report.Aborted));
        runner.abort(new TaskException(JSON.parse(line.slice(1))).toError());
        break;
    }
  });
  report(memoryFrame() + frame(Report.Ready));
}

function leaveSignalsToWorker(): void {
  // A supervisor may signal every process at once. The worker decides how long a running task has left.
  for (const signal of ['SIGTERM', 'SIGHUP']) process.on(signal, () => {});
  // SIGINT is how the worker asks where a task is stuck. Node would give that up for any listener that a task adds.
  const emitter: NodeJS.EventEmitter = process;
  for (const listener of emitter.listeners('newListener') as ((...args: unknown[]) => void)[]) {
    emitter.off('newListener', listener).on('newListener', (name, added) => name !== 'SIGINT' && listener(name, added));
  }
}

function readOrders(obey: (line: string) => void): void {
  const reader = new FrameReader(Infinity);
  const decoder = new StringDecoder();
  // `onread` spares each order the stream machinery and an allocation.
  const buffer = Buffer.allocUnsafeSlow(65_536);
  const onread = {
    buffer,
    callback(length: number) {
      for (const line of reader.push(decoder.write(buffer.subarray(0, length)))) obey(line);
      return true;
    },
  };
  new Socket({ fd: ORDERS_FD, writable: false, onread } as SocketConstructorOpts)
    .on('error', () => {})
    .on('close', () => process.kill(process.pid, 'SIGKILL'));
}
