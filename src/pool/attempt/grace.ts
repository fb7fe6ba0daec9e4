import { frame, Order } from '../../child/protocol.ts';
import type { Failure } from '../../job/rules/decide.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { OutputRouter } from '../output/router.ts';
import type { ChildProcess } from '../process/child-process.ts';

/** How long before the kill a stuck child is asked for its stack, if the grace is long enough. */
const TIME_FOR_STACK = 250;

/** The time between `ctx.signal` and SIGKILL. */
export class Grace {
  readonly #child: ChildProcess;
  readonly #endsAt: number;
  readonly #ask: Alarm | undefined;
  /** Set only once there is nothing more to ask, since overdue timers ring in any order. */
  #kill: Alarm | undefined;

  constructor(child: ChildProcess, output: OutputRouter, failure: Failure, length: number) {
    this.#child = child;
    this.#endsAt = now() + length;
    child.send(frame(Order.Abort, failure.error));
    if (failure.cause !== 'timeout' || process.platform === 'win32') {
      this.#killAt(this.#endsAt);
      return;
    }
    const timeForStack = Math.min(length / 2, TIME_FOR_STACK);
    this.#ask = Alarm.at(this.#endsAt - timeForStack, () => {
      output.expectStack();
      child.interrupt();
      // A worker that has come late to this leaves the child half of its time to answer.
      this.#killAt(Math.max(this.#endsAt, now() + timeForStack / 2));
    });
  }

  /** A child that has heard the abort is not stuck, and keeps all of its time. */
  heard(): void {
    this.#ask?.stop();
    this.#killAt(this.#endsAt);
  }

  stop(): void {
    this.#ask?.stop();
    this.#kill?.stop();
  }

  /** The first time stands, so no child can put it off. */
  #killAt(time: number): void {
    this.#kill ??= Alarm.at(time, () => this.#child.kill());
  }
}
