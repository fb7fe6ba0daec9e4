import { redactText } from '../../job/errors/redact.ts';

const MAX_OUTPUT_BYTES = 64 * 1024;
export const CUT = '…[cut]';

/** The output that is stored for one attempt: the last 64 KB of a stream of text, collected in bounded memory. */
export class OutputTail {
  #text = '';

  get text(): string {
    return this.#text;
  }

  add(text: string): void {
    this.#text += text;
    if (this.#text.length > MAX_OUTPUT_BYTES * 4) this.#text = this.#text.slice(-MAX_OUTPUT_BYTES * 2);
  }

  /** Returns the text with secrets redacted, and empties the buffer. */
  take(): string | undefined {
    if (this.#text === '') return undefined;
    // Redact before truncating, which could separate a secret from the name that identifies it.
    const text = redactText(this.#text.slice(-MAX_OUTPUT_BYTES * 2));
    const wasLong = this.#text.length > MAX_OUTPUT_BYTES * 2;
    this.#text = '';
    if (!wasLong && Buffer.byteLength(text) <= MAX_OUTPUT_BYTES) return text;
    const end = Buffer.from(text).subarray(Buffer.byteLength(CUT) - MAX_OUTPUT_BYTES);
    return CUT + end.toString().replace(/^\ufffd+/, '');
  }
}
