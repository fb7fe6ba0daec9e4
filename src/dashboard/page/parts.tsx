import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { relative, withoutCodes } from './format.ts';
import type { Loaded } from './loading.ts';
import { go, Link, type Params, queryOf } from './route.tsx';

type Children = { children: ComponentChildren };

export function Status({ status }: { status: string }) {
  return <span class={`status ${status}`}>{status}</span>;
}

export function Time({ at }: { at: string }) {
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {relative(at)}
    </time>
  );
}

export function Card({ title, aside, children }: Children & { title: string; aside?: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Empty({ children }: Children) {
  return <p class="empty">{children}</p>;
}

/** Shows the last data that came. If it has grown old, the page as a whole says so. */
export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = loaded;
  if (data !== undefined) return <>{children(data)}</>;
  return error ? (
    <p class="alert" role="alert">
      {error}
    </p>
  ) : (
    <Empty>Loading…</Empty>
  );
}

export function Ranges({ route, ranges, chosen }: { route: Params; ranges: string[]; chosen: string }) {
  return (
    <nav class="segments" aria-label="Time range">
      {ranges.map((range) => (
        <Link key={range} to={{ ...route, range }} current={range === chosen}>
          {range}
        </Link>
      ))}
    </nav>
  );
}

/** Text of any length, in a box that the keyboard can scroll. */
export function Text({ text, atEnd }: { text: string; atEnd?: boolean }) {
  // A reversed column starts at its end, also when it is drawn inside something that is folded.
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: Safari does not focus a scrolling box by itself.
    <div class={atEnd ? 'text at-end' : 'text'} tabIndex={0}>
      <pre>{withoutCodes(text)}</pre>
    </div>
  );
}

/** A form whose fields go into the URL, beside `fixed`. */
export function Filters({
  route,
  fields,
  fixed,
  children,
}: Partial<Children> & { route: Params; fields: string[]; fixed: Params }) {
  const form = useRef<HTMLFormElement>(null);
  // The fields are set and not made anew, which would lose the focus.
  useLayoutEffect(() => {
    for (const field of form.current?.querySelectorAll<HTMLInputElement>('[name]') ?? [])
      field.value = route[field.name] ?? '';
  }, [queryOf(route)]);
  const apply = (event: Event) => {
    event.preventDefault();
    const values = [...new FormData(form.current ?? undefined)].map(([name, value]) => [name, String(value).trim()]);
    go({ ...fixed, ...Object.fromEntries(values) });
  };
  return (
    <form class="filters" ref={form} onSubmit={apply}>
      {children}
      {fields.map((name) => (
        <label key={name}>
          {name}
          <input type="search" name={name} placeholder="any" autocapitalize="off" />
        </label>
      ))}
      <button type="submit">Filter</button>
    </form>
  );
}
