import { frame, type ModuleRef, Order, Report } from '../child/protocol.ts';
import { Alarm, now } from '../job/clock.ts';
import type { TaskSettings } from '../job/policy.ts';
import { loadDied, loadHung, loadThrew } from './failures.ts';
import { ChildOutput } from './output.ts';
import { ChildProcess } from './process.ts';
import { readError, readObject, readPrinted, readStray } from './reports.ts';
import type { ChildSetup } from './work.ts';

export type Inspection = { settings: TaskSettings } | { problem: string };

/** A child that loads modules only to report their options, so that the worker never imports one. */
export class Inspector {
  readonly #process: ChildProcess;
  readonly #output: ChildOutput;
  readonly #loadTimeout: number;
  #answer: ((inspection: Inspection) => void) | undefined;
  #usable = true;

  constructor(setup: ChildSetup) {
    const { log, loadTimeout } = setup;
    this.#loadTimeout = loadTimeout;
    // What a module prints as it loads is logged by the children that run it.
    this.#output = new ChildOutput(log.child({}, { level: 'silent' }));
    this.#process = new ChildProcess(setup, {
      onFrame: (line) => this.#onFrame(line),
      onRawOutput: (stream, text) => this.#output.print({ stream, text }),
    });
    void this.#process.gone.then((exit) => this.#fail(loadDied(exit, this.#output.stderr)));
  }

  /** False after any trouble, since a failed load leaves a process in an unknown state. */
  get usable(): boolean {
    return this.#usable;
  }

  inspect({ entry, compiled }: ModuleRef): Promise<Inspection> {
    const alarm = Alarm.at(now() + this.#loadTimeout, () => this.#fail(loadHung(this.#loadTimeout)));
    this.#output.forgetStderr();
    this.#process.send(frame(Order.Describe, { entry, compiled }));
    return new Promise<Inspection>((resolve) => {
      this.#answer = resolve;
    }).finally(() => alarm.stop());
  }

  async close(): Promise<void> {
    this.#process.kill();
    await this.#process.gone;
  }

  #onFrame(line: string): void {
    switch (line[0]) {
      case Report.Described:
        return this.#answer?.({ settings: readObject(line) as unknown as TaskSettings });
      case Report.Unloadable:
        return this.#fail(loadThrew(readError(line)));
      case Report.Stray: {
        const { current, failure } = readStray(line);
        // An earlier module's error says nothing of this one.
        this.#usable = false;
        return current ? this.#fail(loadThrew(failure.error)) : undefined;
      }
      case Report.Printed:
        return this.#output.print(readPrinted(line));
    }
  }

  #fail(problem: string): void {
    this.#usable = false;
    this.#answer?.({ problem });
  }
}
