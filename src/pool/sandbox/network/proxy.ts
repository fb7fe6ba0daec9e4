import type { ChildProcess } from 'node:child_process';
import type { Server } from 'node:net';
import { execa } from 'execa';
import type { HostRule } from '../../../job/options/hosts.ts';
import { ownFile } from '../../process/release.ts';
import type { ChildSetup } from '../../types.ts';
import type { FromProxy, ToProxy } from './messages.ts';

/** For DNS lookups, which get half of them. */
const THREADS = 64;
const MAX_STDERR = 1000;

/** A sandbox that the proxy serves. */
export interface ProxiedSandbox {
  /** Why connections were refused since the last call. The proxy tells the worker before it tells the sandbox. */
  takeRefusals(): string[];
  /** Closes all its connections. */
  close(): void;
}

interface Served {
  refusals: string[];
  onServing(): void;
  onLost(error: Error): void;
}

/** The worker's side of the proxy process. That starts when a sandbox first needs it, and again after it has died. */
export class NetworkProxy {
  readonly #setup: ChildSetup;
  readonly #served = new Map<number, Served>();
  #running: { process: Pick<ChildProcess, 'send' | 'kill'>; exited: Promise<void> } | undefined;
  #lastId = 0;
  #closed = false;

  constructor(setup: ChildSetup) {
    this.#setup = setup;
  }

  /** Starts the process ahead of `serve`, unless it runs. */
  start(): void {
    if (this.#running || this.#closed) return;
    const { databaseHost = '', log } = this.#setup;
    const subprocess = execa(process.execPath, [ownFile('pool/sandbox/network/proxy-main.js'), databaseHost], {
      cwd: '/',
      env: { UV_THREADPOOL_SIZE: `${THREADS}` },
      stdio: ['ignore', 'ignore', 'pipe'],
      ipc: true,
      serialization: 'json',
      detached: true,
      buffer: false,
      cleanup: false,
      reject: false,
    });
    let stderr = '';
    subprocess.stderr.setEncoding('utf8').on('data', (text) => {
      stderr = (stderr + text).slice(-MAX_STDERR);
    });
    subprocess.on('message', (message: FromProxy) => {
      const served = this.#served.get(message.id);
      if (message.kind === 'serving') served?.onServing();
      else served?.refusals.push(message.reason);
    });
    const exited = subprocess.then(({ signal, exitCode, originalMessage }) => {
      const error = new Error(`It ended with ${signal ?? exitCode ?? originalMessage}. ${stderr}`.trim());
      this.#running = undefined;
      if (!this.#closed) log.error("The proxy for the sandboxes' network has stopped. %s", error.message);
      for (const served of this.#served.values()) served.onLost(error);
      this.#served.clear();
    });
    this.#running = { process: subprocess as unknown as ChildProcess, exited };
  }

  /** Takes over `listener`. Rejects if the proxy does not start, and calls `onLost` if it dies later. */
  async serve(listener: Server, rules: HostRule[], onLost: () => void): Promise<ProxiedSandbox> {
    const id = ++this.#lastId;
    const refusals: string[] = [];
    const timer = setTimeout(() => this.#running?.process.kill('SIGKILL'), Math.min(this.#setup.loadTimeout, 60_000));
    try {
      this.start();
      await new Promise<void>((onServing, reject) => {
        if (!this.#running) throw new Error('The worker is stopping');
        this.#served.set(id, { refusals, onServing, onLost: reject });
        this.#send({ kind: 'serve', id, rules }, listener);
      });
    } finally {
      clearTimeout(timer);
      listener.close();
    }
    Object.assign(this.#served.get(id) ?? {}, { onLost });
    return {
      takeRefusals: () => {
        if (refusals.length > 0) this.#send({ kind: 'forget', id });
        return refusals.splice(0);
      },
      close: () => {
        if (this.#served.delete(id)) this.#send({ kind: 'close', id });
      },
    };
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#running?.process.kill('SIGKILL');
    await this.#running?.exited;
  }

  /** A failure to send means that the process has died, which its exit reports. */
  #send(message: ToProxy, listener?: Server): void {
    this.#running?.process.send(message, listener, () => {});
  }
}
