import { redactText } from '../../job/errors/redact.ts';

const KEPT = 64 * 1024;
export const CUT = '…[cut]';

/** The last 64 KB of a stream of text, in bounded memory. */
export class Transcript {
  #text = '';

  get text(): string {
    return this.#text;
  }

  add(text: string): void {
    this.#text += text;
    if (this.#text.length > KEPT * 4) this.#text = this.#text.slice(-KEPT * 2);
  }

  /** Gives it with secrets redacted, and starts again. */
  take(): string | undefined {
    if (this.#text === '') return undefined;
    // Redacted before the cut, which could part a secret from its name.
    const text = redactText(this.#text.slice(-KEPT * 2));
    const wasLong = this.#text.length > KEPT * 2;
    this.#text = '';
    if (!wasLong && Buffer.byteLength(text) <= KEPT) return text;
    const end = Buffer.from(text).subarray(Buffer.byteLength(CUT) - KEPT);
    return CUT + end.toString().replace(/^\ufffd+/, '');
  }
}
