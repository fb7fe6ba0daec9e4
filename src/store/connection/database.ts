import pg from 'pg';
import { DatabaseError, messageOf, RunnerError, UsageError } from '../../job/errors/classes.ts';
import { redactText } from '../../job/errors/redact.ts';
import { EmbeddedServer } from '../embedded/launch.ts';
import type { Upgrade } from '../schema/first-format.ts';
import { isMigrated, migrate } from '../schema/migrate.ts';
import { announceIfNew } from '../target/fallback-notice.ts';
import type { Target } from '../target/target.ts';
import { isDisconnection, OLDER_SCHEMA } from './error-kinds.ts';
import { configureConnection, inTransaction, type Row, type Session, sessionOn } from './session.ts';
import { Sockets } from './sockets.ts';
import { tlsAdvice, withExplicitTls } from './tls.ts';

const CONNECT_TIMEOUT = 10_000;
/** The SQLSTATE of the messages in which a migration reports its progress. */
const PROGRESS = 'RN002';

export interface DatabaseLimits {
  /** How long a statement may be met with silence before its connection is given up. */
  queryTimeout: number;
  connectTimeout?: number;
  connections: number;
  /** A connection has broken or gone silent. The next one may reach another server. */
  onConnectionLost?(): void;
}

/** A pool of connections to a target, whose schema is brought up to date, or only checked, on first use. */
export class Database implements Session {
  readonly schema: string;
  /** Names the database, without its password. */
  readonly description: string;
  readonly #config: pg.PoolConfig;
  readonly #pool: pg.Pool;
  readonly #ownsPool: boolean;
  readonly #embedded: EmbeddedServer | undefined;
  readonly #queryTimeout: number;
  readonly #onConnectionLost: () => void;
  readonly #mayMigrate: boolean;
  readonly #sockets = new Sockets();
  /** Rejects each call that waits for a connection. A pool that is ending would leave them waiting for ever. */
  readonly #waiting = new Set<(error: Error) => void>();
  readonly #direct = new WeakMap<pg.ClientBase, boolean>();
  /** The embedded database's folder, if nobody asked for that database. */
  readonly #fallbackFolder: string | undefined;
  #migrated: Promise<string[]> | undefined;
  #closed: Promise<void> | undefined;

  constructor(
    target: Target,
    { queryTimeout, connectTimeout = CONNECT_TIMEOUT, connections, onConnectionLost = ignore }: DatabaseLimits,
  ) {
    this.#onConnectionLost = onConnectionLost;
    this.schema = target.schema;
    this.#queryTimeout = queryTimeout;
    this.#mayMigrate = target.migrate ?? true;
    this.#embedded = target.kind === 'embedded' ? new EmbeddedServer(target.folder) : undefined;
    this.#fallbackFolder = target.kind === 'embedded' && target.isFallback ? target.folder : undefined;
    this.#config = {
      fallback_application_name: 'pg-runner',
      connectionTimeoutMillis: Math.min(connectTimeout, CONNECT_TIMEOUT),
      stream: this.#sockets.create,
      keepAlive: true,
      ...(target.kind === 'server' ? target.config : this.#embedded?.config),
    };
    this.#config.connectionString &&= withExplicitTls(this.#config.connectionString);
    this.description =
      target.kind === 'embedded' ? `the embedded database in ${target.folder}` : describe(this.#config);
    const borrowed = target.kind === 'server' ? target.borrowed : undefined;
    this.#ownsPool = !borrowed;
    this.#pool = borrowed ?? poolOf(this.#config, connections);
    // The pool has already dropped an idle connection that broke.
    if (this.#ownsPool) this.#pool.on('error', onConnectionLost);
  }

  /** The host that pg connects to. */
  get host(): string {
    return new pg.Client(this.#config).host;
  }

  /** Resolves to the migrations that this process applied. */
  ready(through?: Session): Promise<string[]> {
    this.#migrated ??= this.#migrate(through).catch((error) => {
      this.#migrated = undefined;
      throw this.#explain(error);
    });
    return this.#migrated;
  }

  /** Applies what is missing, and gives the names of the migrations. `onProgress` hears from those that take long. */
  async migrate(upgrade: Upgrade | undefined, onProgress?: (message: string) => void): Promise<string[]> {
    // This only checks the schema, when migrating is turned off.
    if (!this.#mayMigrate) return this.ready();
    const client = await this.connect();
    client.on('notice', ({ code, message = '' }) => code === PROGRESS && onProgress?.(message));
    try {
      return await migrate(sessionOn(client, this.schema), this.schema, { upgrade });
    } catch (error) {
      throw this.#explain(error);
    } finally {
      await client.end();
    }
  }

  async query(sql: string, values?: unknown[]): Promise<Row[]> {
    await this.ready();
    return this.#using((session) => session.query(sql, values));
  }

  /** A session that takes no more than this many of the pool's connections at a time. */
  limitedTo(concurrency: number): Session {
    const queue = import('p-queue').then(({ default: PQueue }) => new PQueue({ concurrency }));
    return { query: async (sql, values) => (await queue).add(() => this.query(sql, values)) };
  }

  /** If `work` throws, the connection is closed, which rolls it back. */
  async transaction<T>(work: (session: Session) => Promise<T>): Promise<T> {
    await this.ready();
    return this.#using((session) => inTransaction(session, () => work(session)));
  }

  /** A session on the caller's own client, inside whatever transaction it has open. */
  async within(client: Pick<pg.ClientBase, 'query'>): Promise<Session> {
    const session = sessionOn(client, this.schema);
    // Checked through that client, since it may be the only one that its pool has.
    await this.ready(session);
    return session;
  }

  /** A connection outside the pool. The caller ends it. */
  connect(): Promise<pg.Client> {
    return this.#reach(async () => {
      const client = new pg.Client(this.#config).on('error', ignore);
      await client.connect();
      return client;
    });
  }

  close(): Promise<void> {
    this.#closed ??= (this.#ownsPool ? this.#pool.end() : Promise.resolve()).finally(() => this.#embedded?.close());
    return this.#closed;
  }

  /** Closes without waiting for the statements in flight, which fail. */
  cut(): void {
    void this.close();
    for (const reject of this.#waiting) reject(new Error('It was closed while waiting for a connection'));
    this.#waiting.clear();
    this.#sockets.cut();
  }

  async #migrate(through: Session | undefined): Promise<string[]> {
    if (await (through ? isMigrated(through, this.schema) : this.#using((own) => isMigrated(own, this.schema))))
      return [];
    if (!this.#mayMigrate) {
      const message =
        `The schema "${this.schema}" in ${this.description} is missing or behind, and migrating is turned off. ` +
        'Run "runner migrate"';
      throw Object.assign(new DatabaseError(message), { code: OLDER_SCHEMA });
    }
    // Nobody deploys to the embedded database, so there is no better moment to upgrade it.
    return this.migrate(this.#embedded && { force: true });
  }

  async #using<T>(work: (session: Session) => Promise<T>): Promise<T> {
    const timeout = this.#queryTimeout;
    const client = await this.#reach(() => checkOut(this.#pool, this.#waiting));
    const explain = (cause: unknown) => {
      const error = this.#explain(cause);
      if (isDisconnection(error)) this.#onConnectionLost();
      return Promise.reject(error);
    };
    let broken = true;
    try {
      // The application may reset the sessions of its own pool, so nothing is prepared there.
      if (this.#ownsPool && !this.#direct.has(client))
        this.#direct.set(client, await configureConnection(client, timeout).catch(explain));
      const session = sessionOn(client, this.schema, { timeout, direct: this.#direct.get(client) });
      const result = await work({ query: (sql, values) => session.query(sql, values).catch(explain) });
      broken = false;
      return result;
    } finally {
      client.off('error', ignore);
      client.release(broken);
    }
  }

  async #reach<T>(connect: () => Promise<T>): Promise<T> {
    if (this.#closed) throw new UsageError('This queue has been closed');
    if (this.#fallbackFolder) announceIfNew(this.#fallbackFolder);
    try {
      return await (this.#embedded ? this.#embedded.reach(connect) : connect());
    } catch (error) {
      throw this.#explain(error, 'Cannot connect to');
    }
  }

  #explain(error: unknown, what = 'Error from'): Error {
    if (error instanceof RunnerError) return error;
    // Node reports a host whose every address refused as an AggregateError with no message.
    const reason = messageOf((error as AggregateError).errors?.[0] ?? error);
    const advice = tlsAdvice(error);
    const message = `${what} ${this.description}: ${advice ? `${reason.trimEnd()}. ${advice}` : reason}`;
    const explained = new DatabaseError(redactText(message), { cause: error });
    return Object.assign(explained, { code: (error as { code?: string }).code });
  }
}

/** The connect timeout is each client's. On the pool it would also fail a call that only waits its turn in a burst. */
function poolOf(config: pg.PoolConfig, max: number): pg.Pool {
  class Client extends pg.Client {
    constructor() {
      super(config);
    }
  }
  return new pg.Pool({ ...config, Client, max, connectionTimeoutMillis: 0, allowExitOnIdle: true });
}

/**
 * Without a listener, a connection that breaks while it is checked out would end the process. A promise would give the
 * client too late to add one: the error can arrive in the same packet as the reply that has freed the connection.
 */
function checkOut(pool: pg.Pool, waiting: Set<(error: Error) => void>): Promise<pg.PoolClient> {
  return new Promise((resolve, reject) => {
    waiting.add(reject);
    pool.connect((error, client) => {
      if (!waiting.delete(reject)) client?.release();
      else if (client) resolve(client.on('error', ignore));
      else reject(error);
    });
  });
}

function describe(config: pg.ClientConfig): string {
  try {
    const { user, host, port, database } = new pg.Client(config);
    return `postgres://${user ? `${user}@` : ''}${host}:${port}/${database ?? ''}`;
  } catch (error) {
    const isMalformed = error instanceof URIError || (error as { code?: string }).code === 'ERR_INVALID_URL';
    const hint = isMalformed ? '. Percent-encode any special characters in its password' : '';
    throw new UsageError(`The database URL cannot be used: ${redactText(messageOf(error))}${hint}`);
  }
}

function ignore(): void {}
