import { Socket } from 'node:net';
import type { ClientBase } from 'pg';

/** The sockets under some connections, so that all can be cut at once, even those still connecting. */
export class Sockets {
  readonly #open = new Set<Socket>();

  readonly create = (): Socket => {
    const socket = new Socket().on('error', () => {}).on('close', () => this.#open.delete(socket));
    this.#open.add(socket);
    return socket;
  };

  cut(): void {
    for (const socket of this.#open) socket.destroy(new Error('the connection was cut, to stop in time'));
  }
}

/**
 * Cuts the client's connection if it is silent for `timeout` while `answer` is awaited. A large value on a slow link
 * may take as long as it needs, which a deadline for the whole statement would not allow.
 */
export async function withIdleTimeout<T>(
  client: Pick<ClientBase, 'query'>,
  timeout: number,
  answer: Promise<T>,
): Promise<T> {
  const socket = (client as { connection?: { stream?: unknown } }).connection?.stream;
  if (!(socket instanceof Socket)) return answer;
  const cut = () => socket.destroy(new Error(`no answer for ${timeout} ms`));
  socket.setTimeout(timeout, cut);
  try {
    return await answer;
  } finally {
    socket.setTimeout(0, cut);
  }
}
