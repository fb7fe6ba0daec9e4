import type { Duplex } from 'node:stream';
import type { PGlite } from '@electric-sql/pglite';
import { MessageReader, message, stringAt, typeOf } from './wire.ts';

/** The protocol numbers of requests for TLS and for GSS encryption. */
const ENCRYPTION_REQUESTS = [80877103, 80877104];

const WELCOME = Buffer.concat([
  message('R', Buffer.alloc(4)),
  message('S', 'client_encoding\0UTF8\0'),
  message('S', 'standard_conforming_strings\0on\0'),
  message('Z', 'I'),
]);

interface Connection {
  socket: Duplex;
  channels: Set<string>;
}

/**
 * Serves many connections from PGlite's one session, as a transaction pooler would. Each request is run whole, a
 * connection in a transaction has the session to itself, and notifications go to the connections that listen.
 */
export class Multiplexer {
  readonly #engine: PGlite;
  readonly #connections = new Set<Connection>();
  #waiting: { from: Connection; request: Buffer }[] = [];
  #inTransaction: Connection | undefined;

  constructor(engine: PGlite) {
    this.#engine = engine;
  }

  get connections(): number {
    return this.#connections.size;
  }

  get inTransaction(): boolean {
    return this.#inTransaction !== undefined;
  }

  accept(socket: Duplex): void {
    const connection: Connection = { socket, channels: new Set() };
    const reader = new MessageReader();
    let welcomed = false;
    let parts: Buffer[] = [];
    this.#connections.add(connection);
    socket.on('error', () => socket.destroy());
    socket.on('close', () => this.#drop(connection));
    socket.on('data', (chunk: Buffer) => {
      reader.push(chunk);
      for (let next = reader.next(welcomed); next; next = reader.next(welcomed)) {
        if (!welcomed) {
          welcomed = next.length < 8 || !ENCRYPTION_REQUESTS.includes(next.readInt32BE(4));
          socket.write(welcomed ? WELCOME : 'N');
        } else if (typeOf(next) === 'X') {
          socket.end();
        } else {
          parts.push(next);
          // Sync or a simple query ends a request.
          if ('SQ'.includes(typeOf(next))) {
            this.#waiting.push({ from: connection, request: Buffer.concat(parts) });
            parts = [];
          }
        }
      }
      this.#serve();
    });
  }

  /** Runs SQL of the server's own, and returns the replies. Only call it while no transaction is open. */
  run(sql: string): Buffer[] {
    return this.#execute(message('Q', `${sql}\0`));
  }

  #serve(): void {
    for (;;) {
      const index = this.#waiting.findIndex(({ from }) => from === (this.#inTransaction ?? from));
      const [turn] = index < 0 ? [] : this.#waiting.splice(index, 1);
      if (!turn) return;
      this.#answer(turn.from, turn.request);
    }
  }

  #answer(from: Connection, request: Buffer): void {
    const replies = this.#execute(request);
    const listen = typeOf(request) === 'Q' && /^listen "?([^";]+)/i.exec(stringAt(request, 5));
    if (listen) from.channels.add(listen[1] as string);
    // A transaction's status is the last byte of ReadyForQuery.
    const ready = replies.findLast((reply) => typeOf(reply) === 'Z');
    this.#inTransaction = ready?.toString('latin1', 5) === 'I' ? undefined : from;
    from.socket.write(Buffer.concat(replies.filter((reply) => reply === ready || !'AZ'.includes(typeOf(reply)))));
    for (const notification of replies.filter((reply) => typeOf(reply) === 'A')) {
      const channel = stringAt(notification, 9);
      for (const { socket, channels } of this.#connections) if (channels.has(channel)) socket.write(notification);
    }
  }

  #execute(request: Buffer): Buffer[] {
    const reader = new MessageReader();
    // This runs to its end before it returns; only a flush that our file system does not need is left to await.
    void this.#engine.execProtocolRawStream(request, {
      syncToFs: false,
      onRawData: (bytes) => reader.push(Buffer.from(bytes)),
    });
    const replies: Buffer[] = [];
    for (let next = reader.next(); next; next = reader.next()) replies.push(next);
    return replies;
  }

  #drop(connection: Connection): void {
    this.#connections.delete(connection);
    this.#waiting = this.#waiting.filter(({ from }) => from !== connection);
    if (this.#inTransaction !== connection) return;
    this.run('rollback');
    this.#inTransaction = undefined;
    this.#serve();
  }
}
