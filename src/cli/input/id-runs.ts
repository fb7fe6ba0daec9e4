/** An ordered list of job ids, stored as runs of consecutive numbers so that millions take little memory. */
export class IdRuns {
  readonly #runs: { first: number; count: number }[] = [];

  add(ids: string[]): void {
    for (const id of ids.map(Number)) {
      const last = this.#runs.at(-1);
      if (last && id === last.first + last.count) last.count++;
      else this.#runs.push({ first: id, count: 1 });
    }
  }

  *[Symbol.iterator](): Generator<string> {
    for (const { first, count } of this.#runs) for (let id = first; id < first + count; id++) yield String(id);
  }
}
