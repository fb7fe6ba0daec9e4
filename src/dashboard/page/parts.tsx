import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { type Loaded, request } from './fetching.ts';
import { relative } from './format.ts';
import { go, type Params } from './route.tsx';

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

/** Shows the last data that came, below any error that has come since. */
export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = loaded;
  return (
    <>
      {error && (
        <p class="alert" role="alert">
          {error}
        </p>
      )}
      {data === undefined ? !error && <Empty>Loading…</Empty> : children(data)}
    </>
  );
}

interface ActionProps extends Children {
  path: string;
  body?: object;
  /** Asked first, for what cannot be undone. */
  question?: string;
  onDone(count: number): void;
}

export function Action({ path, body = {}, question, onDone, children }: ActionProps) {
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  const act = async () => {
    if (state.busy || (question && !confirm(question))) return;
    setState({ busy: true });
    try {
      onDone((await request<{ count: number }>(path, body)).count);
      setState({});
    } catch (error) {
      setState({ error: (error as Error).message });
    }
  };
  return (
    <>
      <button type="button" class={question && 'danger'} aria-busy={state.busy} onClick={act}>
        {children}
      </button>
      {state.error && (
        <span class="problem" role="alert">
          {state.error}
        </span>
      )}
    </>
  );
}

/** A form whose fields go into the URL, beside `fixed`. */
export function Filters({
  route,
  fields,
  fixed,
  children,
}: Partial<Children> & { route: Params; fields: string[]; fixed: Params }) {
  const apply = (event: Event) => {
    event.preventDefault();
    const values = [...new FormData(event.currentTarget as HTMLFormElement)].map(([name, value]) => [
      name,
      String(value).trim(),
    ]);
    go({ ...fixed, ...Object.fromEntries(values) });
  };
  return (
    <form class="filters" onSubmit={apply}>
      {children}
      {fields.map((name) => (
        <label key={`${name} ${route[name]}`}>
          {name}
          <input type="search" name={name} defaultValue={route[name] ?? ''} placeholder="any" autocapitalize="off" />
        </label>
      ))}
      <button type="submit">Filter</button>
    </form>
  );
}
