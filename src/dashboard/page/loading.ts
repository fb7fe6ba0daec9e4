// Keeps what a view shows up to date, and knows when it is not.
import { useEffect, useRef, useState } from 'preact/hooks';
import { request } from './request.ts';
import { type Params, queryOf } from './route.tsx';

/** In milliseconds. */
const INTERVAL = 2000;
const MOST_REMEMBERED = 20;

interface State<T> {
  data?: T;
  /** When `data` came, by this browser's clock. */
  at: number;
  /** Of the last try. Any `data` is then from an earlier one. */
  error?: string;
}

export interface Loaded<T> extends State<T> {
  reload(): void;
}

export interface Loading<T> {
  last: T | undefined;
  /** Shows what there is so far. */
  show(partial: T): void;
  isWanted(): boolean;
}

/** By key, latest last. It lets Back show a list at once, as it was. */
const remembered = new Map<string, State<unknown>>();
/** The keys that are on the page, with the time since when. */
const showing = new Map<string, number>();
export const CHANGED = 'pg-runner-changed';

/** Draws the whole page again. */
export function redraw(): void {
  dispatchEvent(new Event(CHANGED));
}

function remember(key: string, state: State<unknown>): void {
  remembered.delete(key);
  remembered.set(key, state);
  const [oldest] = [...remembered.keys()].filter((each) => !showing.has(each)).slice(0, -MOST_REMEMBERED);
  if (oldest) remembered.delete(oldest);
  redraw();
}

/** Loads, and loads again every few seconds while the page is in view. `key` names what is loaded. */
export function useLoaded<T>(key: string, load: (loading: Loading<T>) => Promise<T>): Loaded<T> {
  const [round, setRound] = useState(0);
  const latest = useRef(load);
  latest.current = load;
  const state = () => (remembered.get(key) ?? { at: Date.now() }) as State<T>;
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout>;
    let isWanted = true;
    const show = (data: T) => isWanted && remember(key, { data, at: Date.now() });
    const run = async () => {
      try {
        show(await latest.current({ last: state().data, show, isWanted: () => isWanted }));
      } catch (error) {
        const { message, status } = error as Error & { status?: number };
        if (isWanted) remember(key, { ...state(), ...(status === 404 && { data: undefined }), error: message });
      }
      // A hidden tab draws no frames.
      if (isWanted) timer = setTimeout(() => requestAnimationFrame(() => isWanted && run()), INTERVAL);
    };
    showing.set(key, Date.now());
    if (state().error) remember(key, { ...state(), error: undefined });
    void run();
    return () => {
      isWanted = false;
      showing.delete(key);
      clearTimeout(timer);
    };
  }, [key, round]);
  return { ...state(), reload: () => setRound((count) => count + 1) };
}

export function useRequest<T>(route: string, params: Params = {}): Loaded<T> {
  return useLoaded(route + queryOf(params), () => request<T>(route, params));
}

/** Of the oldest data on the page: its age, how long newer data has been awaited, and why none has come. */
export function freshness(): { age: number; awaited: number; error?: string } | undefined {
  const shown = [...showing].flatMap(([key, since]) => {
    const { data, at = 0, error } = remembered.get(key) ?? {};
    return data === undefined ? [] : { age: Date.now() - at, awaited: Date.now() - Math.max(at, since), error };
  });
  return shown.find(({ error }) => error) ?? shown.sort((a, b) => b.age - a.age)[0];
}
