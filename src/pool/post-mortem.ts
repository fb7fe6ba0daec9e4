import type { Printed } from '../child/protocol.ts';
import { withFrames } from '../job/capture.ts';
import { nextTurn, now } from '../job/clock.ts';
import type { Failure } from '../job/decide.ts';
import type { JobStore } from '../job/host.ts';
import type { Origin } from '../job/logger.ts';
import type { Ending } from '../job/outcome.ts';
import type { MemoryGauge } from './gauge.ts';
import type { ChildOutput } from './output.ts';
import { ProgressWriter } from './progress.ts';
import { splitStuckStack } from './stuck-stack.ts';
import type { TaskModule, Work } from './work.ts';

const LONGEST_TRACE = 65_536;

/** Gathers what is stored about an attempt besides its outcome. */
export class PostMortem {
  /** The job that started last. */
  origin: Origin | undefined;
  readonly #output: ChildOutput;
  readonly #gauge: MemoryGauge;
  readonly #raw: Printed[] = [];
  #progress: ProgressWriter | undefined;
  #startedAt = 0;
  #endedAt: number | undefined;
  /** What has gone to stderr since the child was asked for its stack. */
  #trace: string | undefined;

  constructor(output: ChildOutput, gauge: MemoryGauge) {
    this.#output = output;
    this.#gauge = gauge;
  }

  markStart({ id, module }: Work): void {
    this.origin = { jobId: id, task: module.name };
    this.#output.attempt = this.origin;
    this.#startedAt = now();
    this.#endedAt = undefined;
  }

  markProgress(json: string, storeOf: () => JobStore): void {
    this.#progress ??= new ProgressWriter(storeOf());
    this.#progress.set(json);
  }

  markEnd(): void {
    this.#endedAt ??= now();
  }

  expectStack(): void {
    this.#trace = '';
  }

  /** Raw output has pipes of its own, and may be read before the start mark of its job. So it waits for a turn. */
  takeRaw(stream: Printed['stream'], text: string): void {
    if (this.#trace !== undefined && stream === 'stderr') this.#trace = (this.#trace + text).slice(-LONGEST_TRACE);
    else if (this.#raw.push({ stream, text }) === 1) void nextTurn().then(() => this.flush());
  }

  flush(): void {
    for (let raw = this.#raw.shift(); raw; raw = this.#raw.shift())
      this.#output.print({ ...raw, origin: this.origin }, 'raw');
  }

  /** Call it once the child is gone. */
  withStack(failure: Failure, module: TaskModule): Failure {
    if (this.#trace === undefined) return failure;
    const { frames, rest } = splitStuckStack(this.#trace, module);
    this.#output.print({ origin: this.origin, stream: 'stderr', text: rest }, 'raw');
    return { ...failure, error: withFrames(failure.error, frames) };
  }

  complete(ending: Ending): Ending {
    this.flush();
    ending.output = this.#output.endAttempt();
    ending.progress = this.#progress?.close();
    this.#progress = undefined;
    ending.duration = Math.round(((this.#endedAt ?? now()) - this.#startedAt) * 100) / 100;
    if (ending.kind === 'failed') ending.peakMemory = this.#gauge.peak || undefined;
    return ending;
  }
}
