import type { Catalog } from '../../catalog/catalog.ts';
import type { TaskReport } from '../../job/rules/policy.ts';
import type { Session } from '../../store/connection/session.ts';
import { announceTasks, retireTasks } from '../../store/queries/workers/tasks.ts';
import type { Registration } from '../../store/queries/workers/workers.ts';

/** Before any job of a task is claimed, the database has the policy by which to judge it if this worker is lost. */
export class Announcer {
  readonly #database: Session;
  readonly #catalog: Catalog;
  #last: { registration: Registration; version: number; doubts: number; reports: Map<string, TaskReport> } | undefined;
  #doubts = 0;

  constructor(database: Session, catalog: Catalog) {
    this.#database = database;
    this.#catalog = catalog;
  }

  /** The database may have lost what it was told, in a failover. */
  doubt(): void {
    this.#doubts++;
  }

  isBehind(registration: Registration): boolean {
    return (
      this.#last?.registration !== registration ||
      this.#last.version !== this.#catalog.version ||
      this.#last.doubts !== this.#doubts
    );
  }

  /** Sends only what has changed, since modules load one by one. */
  async announce(registration: Registration): Promise<void> {
    const { version, reports } = this.#catalog;
    const doubts = this.#doubts;
    const sent =
      this.#last?.registration === registration && this.#last.doubts === doubts ? this.#last.reports : undefined;
    const changed = reports.filter(({ name, file, policy, problem }) => {
      const before = sent?.get(name);
      return before?.file !== file || before.policy !== policy || before.problem !== problem;
    });
    const gone = [...(this.#last?.reports.keys() ?? [])].filter((name) => !this.#catalog.has(name));
    await announceTasks(this.#database, registration, changed);
    if (gone.length > 0) await retireTasks(this.#database, registration, gone);
    this.#last = { registration, version, doubts, reports: new Map(reports.map((report) => [report.name, report])) };
  }
}
