import { frame, Order } from '../child/protocol.ts';
import { Alarm, now } from '../job/clock.ts';
import type { Failure } from '../job/decide.ts';
import type { PostMortem } from './post-mortem.ts';
import type { ChildProcess } from './process.ts';

/** How long before the kill a stuck child is asked for its stack, if the grace is long enough. */
const TIME_FOR_STACK = 250;

/** The time between `ctx.signal` and SIGKILL. */
export class Grace {
  #kill: Alarm;
  readonly #ask: Alarm | undefined;

  constructor(child: ChildProcess, postMortem: PostMortem, verdict: Failure, length: number) {
    const endsAt = now() + length;
    child.send(frame(Order.Abort, verdict.error));
    const killAt = (time: number) => Alarm.at(time, () => child.kill());
    this.#kill = killAt(endsAt);
    if (verdict.cause !== 'timeout' || process.platform === 'win32') return;
    const timeForStack = Math.min(length / 2, TIME_FOR_STACK);
    this.#ask = Alarm.at(endsAt - timeForStack, () => {
      postMortem.expectStack();
      child.interrupt();
      // A worker that has come late to this would otherwise kill in the same breath.
      this.#kill.stop();
      this.#kill = killAt(Math.max(endsAt, now() + timeForStack / 2));
    });
  }

  /** A child that has heard the abort is not stuck, and keeps all of its time. */
  heard(): void {
    this.#ask?.stop();
  }

  stop(): void {
    this.#ask?.stop();
    this.#kill.stop();
  }
}
