import { Command, frame } from '../../child/protocol.ts';
import { Alarm, now } from '../../util/clock.ts';
import type { ChildProcess } from '../process/child-process.ts';

// In milliseconds.

/** For a child's `teardown`, `beforeExit` and `exit` handlers together. */
export const EXIT_TIME = 5000;
/** A child that has not answered by then is stuck in code that a job left behind, and will never clean up. */
const ANSWER_TIME = 1500;

/** Asks a child that has no job to clean up and exit, and kills it if it has not by `endsAt`. */
export class ExitGrace {
  readonly #kill: Alarm;
  readonly #killIfStuck: Alarm;

  constructor(child: ChildProcess, endsAt: number) {
    child.send(frame(Command.Exit, endsAt));
    this.#kill = Alarm.at(endsAt, () => child.kill());
    this.#killIfStuck = Alarm.at(now() + ANSWER_TIME, () => child.kill());
  }

  onAcknowledged(): void {
    this.#killIfStuck.stop();
  }

  stop(): void {
    this.#kill.stop();
    this.#killIfStuck.stop();
  }
}
