import { duplexPair } from 'node:stream';
import type { PoolConfig } from 'pg';
import { Multiplexer } from '../store/embedded/multiplex.ts';
import { createPGlite } from '../store/embedded/pglite.ts';

let shared: Promise<Multiplexer> | undefined;

/**
 * Settings that connect `pg` to a Postgres in this process's memory, over streams rather than a socket, so that it
 * leaves no handle open. One Postgres serves the whole process, since it takes seconds to create.
 */
export async function memoryDatabase(): Promise<PoolConfig> {
  shared ??= createPGlite().then((engine) => new Multiplexer(engine));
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
  // With no timers, a test's fake ones cannot end a connection.
  return {
    stream,
    host: 'memory',
    user: 'postgres',
    database: 'postgres',
    ssl: false,
    connectionTimeoutMillis: 0,
    idleTimeoutMillis: 0,
  };
}
