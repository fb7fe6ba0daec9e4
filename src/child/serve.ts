import { Socket, type SocketConstructorOpts } from 'node:net';
import { StringDecoder } from 'node:string_decoder';
import { TaskException } from '../job/errors/exception.ts';
import { settingsOf } from '../job/rules/policy.ts';
import type { RunningJob } from '../job/runtime/host.ts';
import { exitGracefully, guardExit } from './exit.ts';
import { ChildHost } from './host.ts';
import { memoryFrame } from './memory.ts';
import { capturePrinting } from './print.ts';
import {
  type AbortOrder,
  type BatchHeader,
  type ChildArgument,
  COMMANDS_FD,
  Command,
  FrameReader,
  frame,
  parseJobFrame,
  Report,
} from './protocol.ts';
import { report } from './report.ts';
import { BatchRunner } from './runner.ts';

/** Runs this process as a child: it executes the worker's commands until their pipe closes. */
export function serve(argument: ChildArgument): void {
  const host = new ChildHost(argument);
  const runner = new BatchRunner(host, argument.debug);
  let batch: { header: BatchHeader; jobs: RunningJob[] };

  // Clear this process's Node flags, or a task's `fork` would pass them on.
  process.execArgv = [];
  capturePrinting(() => runner.origin());
  process.on('uncaughtException', (thrown) => runner.reportUncaught(thrown));
  process.on('unhandledRejection', (thrown) => runner.reportUncaught(thrown));
  guardExit(runner);
  leaveSignalsToWorker();

  const commands = readCommands((line) => {
    switch (line[0]) {
      case Command.Job:
        if (batch.jobs.push(parseJobFrame(line)) === batch.header.count) void runner.run(batch.header, batch.jobs);
        break;
      case Command.Batch:
        batch = { header: JSON.parse(line.slice(1)), jobs: [] };
        break;
      case Command.Response:
        host.onResponse(JSON.parse(line.slice(1)));
        break;
      case Command.Describe:
        void runner
          .load(JSON.parse(line.slice(1)))
          .then((task) => task && report(frame(Report.Described, settingsOf(task))));
        break;
      case Command.Abort: {
        const { ids, reason }: AbortOrder = JSON.parse(line.slice(1));
        report(frame(Report.Ack));
        runner.abort(new TaskException(reason).toError(), ids);
        break;
      }
      case Command.Ping:
        report(frame(Report.Ack));
        break;
      case Command.Exit:
        report(frame(Report.Ack));
        void exitGracefully(commands, JSON.parse(line.slice(1)));
        break;
    }
  });
  report(memoryFrame() + frame(Report.Ready));
}

function leaveSignalsToWorker(): void {
  // A supervisor may signal every process at once. The worker decides how long a running task has left.
  for (const signal of ['SIGTERM', 'SIGHUP']) process.on(signal, () => {});
  // The worker sends SIGINT to get the stack of a stuck task (--trace-sigint). Node would replace that handler as soon
  // as a task added a SIGINT listener, so Node is not told of such listeners.
  const emitter: NodeJS.EventEmitter = process;
  for (const listener of emitter.listeners('newListener') as ((...args: unknown[]) => void)[]) {
    emitter.off('newListener', listener).on('newListener', (name, added) => name !== 'SIGINT' && listener(name, added));
  }
}

function readCommands(onCommand: (line: string) => void): Socket {
  const reader = new FrameReader(Infinity);
  const decoder = new StringDecoder();
  // `onread` avoids the stream machinery and an allocation for each command.
  const buffer = Buffer.allocUnsafeSlow(65_536);
  const onread = {
    buffer,
    callback(length: number) {
      for (const line of reader.push(decoder.write(buffer.subarray(0, length)))) onCommand(line);
      return true;
    },
  };
  return new Socket({ fd: COMMANDS_FD, writable: false, onread } as SocketConstructorOpts)
    .on('error', () => {})
    .on('close', () => process.kill(process.pid, 'SIGKILL'));
}
