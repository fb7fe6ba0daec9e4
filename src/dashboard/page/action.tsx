// Buttons that change something, and the note that says how it went.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { redraw } from './loading.ts';
import { server } from './request.ts';

/** In milliseconds, how long a note stays: this long, and this much longer for each character. */
const READING = { base: 5000, each: 50 };

let note = { text: '', isError: false, until: 0 };
/** One action at a time, on the whole page. */
let isActing = false;

export function notify(text: string, isError = false): void {
  note = { text, isError, until: Date.now() + READING.base + READING.each * text.length };
  redraw();
}

/** It floats, so that nothing moves when it comes or goes. */
export function Note() {
  const text = Date.now() < note.until ? note.text : '';
  return (
    <>
      <div role="status">{text && !note.isError && <p class="note">{text}</p>}</div>
      {text && note.isError && (
        <p class="note alert" role="alert">
          {text}
        </p>
      )}
    </>
  );
}

interface ActionProps {
  children: ComponentChildren;
  /** Gives what to tell the user, or nothing if they have declined its question. */
  run(): Promise<string | undefined>;
  /** Called after a failure too, since part of the change may have been made. */
  onDone(): void;
  isDangerous?: boolean;
  /** It can still have the focus. */
  isDisabled?: boolean;
}

export function Action({ run, onDone, isDangerous, isDisabled, children }: ActionProps) {
  const [isBusy, setBusy] = useState(false);
  const act = async ({ detail: clicks }: MouseEvent) => {
    if (isActing || isDisabled || clicks > 1) return;
    isActing = true;
    setBusy(true);
    try {
      const news = await run();
      notify(news ?? '');
      if (news) onDone();
    } catch (error) {
      notify((error as Error).message, true);
      onDone();
    }
    isActing = false;
    setBusy(false);
  };
  // Holding Enter down would click again and again.
  const ignoreRepeat = (event: KeyboardEvent) => event.repeat && event.key === 'Enter' && event.preventDefault();
  return server.isReadOnly ? null : (
    <button
      type="button"
      class={isDangerous ? 'danger' : undefined}
      aria-busy={isBusy}
      aria-disabled={isDisabled}
      onClick={act}
      onKeyDown={ignoreRepeat}
    >
      {children}
    </button>
  );
}
