// The whole state of the page is its query string, so any view can be linked to, and served under any path.
import type { ComponentChildren } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';

export type Params = Record<string, string | null | undefined>;

export function queryOf(params: Params): string {
  return `?${new URLSearchParams(Object.entries(params).filter((entry): entry is [string, string] => Boolean(entry[1])))}`;
}

export function go(params: Params): void {
  history.replaceState({ scrollY }, '');
  history.pushState(null, '', queryOf(params));
  dispatchEvent(new PopStateEvent('popstate'));
}

export function useRoute(): Params {
  const [search, setSearch] = useState(location.search);
  useEffect(() => {
    const follow = () => setSearch(location.search);
    addEventListener('popstate', follow);
    return () => removeEventListener('popstate', follow);
  }, []);
  // Back returns to where the user had scrolled. The browser would try that before the view is drawn.
  useLayoutEffect(() => {
    history.scrollRestoration = 'manual';
    scrollTo(0, history.state?.scrollY ?? 0);
  }, [search]);
  return Object.fromEntries(new URLSearchParams(search));
}

export function Link(props: { to: Params; current?: boolean; class?: string; children: ComponentChildren }) {
  const follow = (event: MouseEvent) => {
    if (event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    go(props.to);
  };
  return (
    <a href={queryOf(props.to)} class={props.class} aria-current={props.current ? 'page' : undefined} onClick={follow}>
      {props.children}
    </a>
  );
}
