import { once } from 'node:events';
import { join } from 'node:path';
import { Worker as Thread } from 'node:worker_threads';
import { Sources } from '../../catalog/sources.ts';
import { hooks } from '../../child/import.ts';
import { messageOf } from '../../job/errors/classes.ts';
import { GRANT_SOURCE, type GrantedJob, type GrantSource, type Grants, grants } from '../../job/options/grants.ts';
import { ownFile, throughLink } from '../../pool/process/release.ts';
import { projectRoot } from '../../store/target/target.ts';
import { CONFIG_FILES } from '../../util/project-files.ts';
import type { WorkerOptions } from '../../worker/options.ts';
import type { Answer, Call, Loaded } from './thread-main.ts';

// In milliseconds.
const LOAD_TIMEOUT = 30_000;
/** How long a replaced thread lives on. It is longer than a grant's function may take. */
const LINGER = 15_000;

/** Marks the config file's `sandbox` option, so that a worker reads it again whenever it reloads. */
export function reloadableGrants(sandbox: WorkerOptions['sandbox']): WorkerOptions['sandbox'] {
  return { ...sandbox, [GRANT_SOURCE]: new ConfigGrants(throughLink(projectRoot())) };
}

class ConfigGrants implements GrantSource {
  readonly #root: string;
  #sources: Sources;
  /** The thread whose functions the current grants call. */
  #thread: Thread | undefined;

  constructor(root: string) {
    this.#root = root;
    this.#sources = this.#watch(hooks().compiledSources());
  }

  get changed(): boolean {
    return this.#sources.changed;
  }

  async read(): Promise<Grants> {
    const replaced = this.#thread;
    setTimeout(() => replaced?.terminate(), LINGER).unref();
    // The files of the last reading stay watched, since one that does not compile now may hide the others.
    const sources = this.#watch(Object.fromEntries(this.#sources.files.map((file) => [file, undefined])));
    this.#sources = sources;
    const thread = new Thread(ownFile('cli/grants/thread-main.js'), { workerData: this.#root });
    const call = callerOf(thread);
    this.#thread = undefined;
    try {
      const [loaded] = (await once(thread, 'message', { signal: AbortSignal.timeout(LOAD_TIMEOUT) })) as [Loaded];
      for (const [file, fingerprint] of Object.entries(loaded.sources)) sources.add(file, fingerprint);
      if ('problem' in loaded) throw new Error(loaded.problem);
      for (const [pattern, option] of loaded.functions)
        Object.assign(loaded.sandbox[pattern] ?? {}, { [option]: (job: GrantedJob) => call({ pattern, option, job }) });
      if (loaded.functions.length > 0) this.#thread = thread;
      return grants(loaded.sandbox, 'sandbox');
    } catch (error) {
      throw Object(error).name === 'AbortError' ? new Error('The config file did not load within 30s') : error;
    } finally {
      thread.unref();
      if (!this.#thread) void thread.terminate();
    }
  }

  /** A file with no fingerprint is taken as it is now. */
  #watch(files: Record<string, string | undefined>): Sources {
    const sources = new Sources();
    for (const [file, fingerprint] of Object.entries(files)) sources.add(file, fingerprint);
    for (const name of CONFIG_FILES) sources.add(join(this.#root, name));
    return sources;
  }
}

/** Gives a function that calls one of the config's functions in its thread. */
function callerOf(thread: Thread): (call: Omit<Call, 'number'>) => Promise<unknown> {
  const pending = new Map<number, (answer: Omit<Answer, 'number'>) => void>();
  let last = 0;
  let problem: string | undefined;
  const onEnd = (reason: unknown) => {
    problem ??= `The config file's code has stopped (${messageOf(reason)}). Reload the worker`;
    for (const settle of pending.values()) settle({ problem });
  };
  thread.on('message', (answer: Answer) => pending.get(answer.number)?.(answer));
  thread.on('error', onEnd).on('exit', (code) => onEnd(`exit code ${code}`));
  return async (call) => {
    if (problem) throw new Error(problem);
    const number = ++last;
    const answer = await new Promise<Omit<Answer, 'number'>>((resolve) => {
      pending.set(number, resolve);
      thread.postMessage({ ...call, number } satisfies Call);
    });
    pending.delete(number);
    if (answer.problem !== undefined) throw new Error(answer.problem);
    return answer.value;
  };
}
