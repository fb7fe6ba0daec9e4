// The little of Postgres's wire protocol that sharing one session takes. A message is a type byte, then its length.

export function message(type: string, body: Buffer | string = ''): Buffer {
  const bytes = Buffer.concat([Buffer.from(`${type}\0\0\0\0`), Buffer.from(body)]);
  bytes.writeInt32BE(bytes.length - 1, 1);
  return bytes;
}

export function typeOf(bytes: Buffer): string {
  return String.fromCharCode(bytes[0] ?? 0);
}

/** The zero-ended string that starts at `offset`. */
export function stringAt(bytes: Buffer, offset: number): string {
  return bytes.toString('utf8', offset, bytes.indexOf(0, offset));
}

/** Cuts a stream of bytes into messages. */
export class MessageReader {
  #chunks: Buffer[] = [];
  #size = 0;

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
  }

  /** The next whole message. Those that open a connection have no type byte. */
  next(typed = true): Buffer | undefined {
    const offset = typed ? 1 : 0;
    if (this.#size < offset + 4) return undefined;
    const length = offset + Math.max(this.#front(offset + 4).readInt32BE(offset), 4);
    if (this.#size < length) return undefined;
    const front = this.#front(length);
    this.#chunks[0] = front.subarray(length);
    this.#size -= length;
    return front.subarray(0, length);
  }

  /** Joins chunks only when the first is too short, so that a large message is copied once. */
  #front(length: number): Buffer {
    if ((this.#chunks[0]?.length ?? 0) < length) this.#chunks = [Buffer.concat(this.#chunks)];
    return this.#chunks[0] as Buffer;
  }
}
