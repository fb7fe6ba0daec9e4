import { duplexPair } from 'node:stream';
import type { Extension } from '@electric-sql/pglite';
import pg from 'pg';
import { Multiplexer } from '../store/embedded/multiplex.ts';
import { createPGlite } from '../store/embedded/pglite.ts';

/**
 * Disables Postgres's timers. An idle Postgres sets one to flush its statistics, which would keep the test's process
 * alive for ten seconds and make Jest report an open handle. Nothing is lost, since no timer can fire here while a
 * statement runs.
 */
const withoutAlarms: Extension = {
  name: 'without-alarms',
  async setup(_engine, options) {
    const instantiateWasm = (imports: { env: object }, done: unknown) =>
      options.instantiateWasm({ ...imports, env: Object.assign(imports.env, { _setitimer_js: () => 0 }) }, done);
    return { emscriptenOpts: { ...options, instantiateWasm } };
  },
};

let shared: Promise<Multiplexer> | undefined;

/**
 * A pool on a Postgres in this process's memory, over streams rather than a socket, so that it leaves no handle open.
 * One Postgres serves the whole process, since it takes seconds to create. The pool is made here, outside Jest's
 * sandbox, because it needs `process.nextTick`, which Jest's fake timers stop.
 */
export async function memoryPool(): Promise<pg.Pool> {
  shared ??= createPGlite({ extensions: { withoutAlarms } }).then((engine) => new Multiplexer(engine));
  const sessions = await shared;
  const stream = () => {
    const [near, far] = duplexPair();
    const ignore = () => near;
    near.on('close', () => far.destroy());
    far.on('close', () => near.destroy());
    const connect = () => {
      sessions.accept(far);
      process.nextTick(() => near.emit('connect'));
    };
    return Object.assign(near, { connect, setNoDelay: ignore, setKeepAlive: ignore, ref: ignore, unref: ignore });
  };
  // Both timeouts are off, so that a test's fake timers cannot end a connection.
  const pool = new pg.Pool({
    stream,
    host: 'memory',
    user: 'postgres',
    database: 'postgres',
    ssl: false,
    connectionTimeoutMillis: 0,
    idleTimeoutMillis: 0,
  });
  // The pool has already dropped an idle connection that broke.
  return pool.on('error', () => {});
}
