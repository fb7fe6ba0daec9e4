// Splitters only find where each payload of a file begins and ends. `JSON.parse` validates the text between.
import { MAX_VALUE_BYTES } from '../../job/json/encode.ts';

export interface Piece {
  text: string;
  /** The line on which the payload begins. */
  line: number;
}

export interface Splitter {
  push(text: string): Piece[];
  end(): Piece[];
}

export class SplitError extends Error {
  readonly line: number;
  constructor(message: string, line: number) {
    super(message);
    this.line = line;
  }
}

function checkSize(partial: string, line: number): void {
  if (partial.length > MAX_VALUE_BYTES) throw new SplitError('payload is larger than the limit of 16 MB', line);
}

/** JSON Lines, with any kind of line ending. Blank lines are skipped. */
export class LineSplitter implements Splitter {
  #partial = '';
  #line = 1;
  #afterReturn = false;

  push(text: string): Piece[] {
    const lines = text.slice(this.#afterReturn && text.startsWith('\n') ? 1 : 0).split(/\r\n?|\n/);
    this.#afterReturn = text.endsWith('\r');
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() as string;
    const pieces = lines.map((line) => ({ text: line.trim(), line: this.#line++ }));
    checkSize(this.#partial, this.#line);
    return pieces.filter((piece) => piece.text !== '');
  }

  end(): Piece[] {
    return this.push('\r');
  }
}

/** The elements of one JSON array. */
export class ArraySplitter implements Splitter {
  #line = 1;
  #depth = 0;
  #within: 'structure' | 'string' | 'escape' = 'structure';
  #closed = false;
  #afterComma = false;
  #element: Piece | undefined;

  push(text: string): Piece[] {
    const pieces: Piece[] = [];
    let from = 0;
    for (let i = 0; i < text.length; i++) {
      const character = text[i] as string;
      if (character === '\n') this.#line++;
      if (this.#within !== 'structure') {
        this.#readString(character);
      } else if (this.#depth === 1 && (character === ',' || character === ']')) {
        if (this.#element) pieces.push({ ...this.#element, text: this.#element.text + text.slice(from, i) });
        else if (character === ',' || this.#afterComma)
          throw new SplitError('a comma has no value beside it', this.#line);
        this.#element = undefined;
        this.#afterComma = true;
        this.#closed = character === ']';
        if (this.#closed) this.#depth = 0;
      } else if (character.trim() !== '') {
        if (this.#closed) throw new SplitError('there is more text after the end of the array', this.#line);
        if (this.#depth === 1 && !this.#element) [this.#element, from] = [{ text: '', line: this.#line }, i];
        this.#readStructure(character);
      }
    }
    if (this.#element) {
      this.#element.text += text.slice(from);
      checkSize(this.#element.text, this.#element.line);
    }
    return pieces;
  }

  end(): Piece[] {
    if (!this.#closed) throw new SplitError('the file ends before the array does', this.#element?.line ?? this.#line);
    return [];
  }

  #readString(character: string): void {
    if (this.#within === 'escape') this.#within = 'string';
    else if (character === '\\') this.#within = 'escape';
    else if (character === '"') this.#within = 'structure';
  }

  #readStructure(character: string): void {
    if (character === '"') this.#within = 'string';
    else if (character === '[' || character === '{') this.#depth++;
    else if ((character === ']' || character === '}') && this.#depth > 1) this.#depth--;
  }
}
