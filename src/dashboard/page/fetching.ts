import { useEffect, useState } from 'preact/hooks';
import type { Decoded } from '../../job/json/encode.ts';
import type { Page } from '../../store/reports/browse.ts';

export const TOKEN = 'pg-runner token';
export const NEEDS_TOKEN = 'needs-token';
const LIVE = 2000;

export async function request<T>(path: string, body?: object): Promise<Decoded<T>> {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`api/${path}`, {
    headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
    ...(body && { method: 'POST', body: JSON.stringify(body) }),
  }).catch(() => Promise.reject(new Error('The dashboard cannot be reached. Is it still running?')));
  if (response.headers.has('www-authenticate')) dispatchEvent(new Event(NEEDS_TOKEN));
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The dashboard answered ${response.status}`);
  return answer;
}

export interface Loaded<T> {
  data?: T;
  /** Of the last try. `data` is then from an earlier one. */
  error?: string;
  reload(): void;
}

/**
 * Loads, and loads again after `again` of the answer in milliseconds, or after an error, while the page is in view.
 * `load` may show what it has so far. It starts afresh when `key` changes.
 */
export function useLoaded<T>(
  key: string,
  load: (show: (partial: T) => void, isWanted: () => boolean) => Promise<T>,
  again: (data: T) => number | undefined = () => LIVE,
): Loaded<T> {
  const [state, setState] = useState<{ key: string; data?: T; error?: string }>({ key });
  const [round, setRound] = useState(0);
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout>;
    let isWanted = true;
    const show = (data: T) => isWanted && setState({ key, data });
    const run = async () => {
      let wait: number | undefined = LIVE;
      try {
        const data = await load(show, () => isWanted);
        show(data);
        wait = again(data);
      } catch (error) {
        if (isWanted) setState((last) => ({ ...(last.key === key && last), key, error: (error as Error).message }));
      }
      // A hidden tab draws no frames.
      if (isWanted && wait !== undefined)
        timer = setTimeout(() => requestAnimationFrame(() => isWanted && run()), wait);
    };
    void run();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { ...(state.key === key && state), reload: () => setRound((count) => count + 1) };
}

/** Follows a search from page to page until it has `enough`, showing what it finds on the way. */
export function paging<Item>(pathFrom: (next: string | undefined) => string, enough: number) {
  return async (show: (partial: Found<Item>) => void, isWanted: () => boolean): Promise<Found<Item>> => {
    const items: Item[] = [];
    for (let from: string | undefined; ; ) {
      const { items: found, next } = (await request(pathFrom(from))) as Page<Item>;
      items.push(...found);
      if (next === null || items.length >= enough || !isWanted()) return { items, next, pages: from ? 'many' : 'one' };
      show({ items: [...items], next, pages: 'more' });
      from = next;
    }
  };
}

export interface Found<Item> extends Page<Item> {
  pages: 'one' | 'many' | 'more';
}
