import { type AbortOrder, Command, frame } from '../../child/protocol.ts';
import type { Failure } from '../../job/rules/decide.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { OutputRouter } from '../output/router.ts';
import type { ChildProcess } from '../process/child-process.ts';

/** How long before the kill a stuck child is asked for its stack, if the grace is long enough. */
const TIME_FOR_STACK = 250;

/**
 * Aborts `ctx.signal`, and sends SIGKILL when the grace period ends. After a timeout, it first asks a stuck child for
 * its stack.
 */
export class KillGrace {
  readonly #child: ChildProcess;
  readonly #endsAt: number;
  readonly #stackRequest: Alarm | undefined;
  /** Set only after the stack was requested or is no longer needed, because overdue timers can fire in any order. */
  #kill: Alarm | undefined;

  constructor(child: ChildProcess, output: OutputRouter, failure: Failure, length: number) {
    this.#child = child;
    this.#endsAt = now() + length;
    child.send(frame(Command.Abort, { reason: failure.error } satisfies AbortOrder));
    if (failure.cause !== 'timeout' || process.platform === 'win32') {
      this.#killAt(this.#endsAt);
      return;
    }
    const timeForStack = Math.min(length / 2, TIME_FOR_STACK);
    this.#stackRequest = Alarm.at(this.#endsAt - timeForStack, () => {
      output.expectStack();
      child.interrupt();
      // If this timer fired late, the child still gets half of `timeForStack` to print its stack.
      this.#killAt(Math.max(this.#endsAt, now() + timeForStack / 2));
    });
  }

  /**
   * The child acknowledged the abort, so it is not stuck. It is not asked for its stack, and keeps the whole grace
   * period.
   */
  onAcknowledged(): void {
    this.#stackRequest?.stop();
    this.#killAt(this.#endsAt);
  }

  stop(): void {
    this.#stackRequest?.stop();
    this.#kill?.stop();
  }

  /** Only the first call counts, so a child cannot postpone its kill. */
  #killAt(time: number): void {
    this.#kill ??= Alarm.at(time, () => this.#child.kill());
  }
}
