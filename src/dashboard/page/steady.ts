// Keeps a list from moving while someone is about to click or press something in it.
import { useRef } from 'preact/hooks';

/** Whether the pointer or the keyboard is in it. A tap counts until the next tap elsewhere. */
export function isInUse(element: Element | null): boolean {
  return element?.matches(':hover, :has(:focus-visible)') ?? false;
}

/**
 * Gives `items`, but while the element with the `ref` is in use, each row keeps its place: one whose item has left is
 * `isGone`, and new ones go last.
 */
export function useSteady<Item, Container extends Element>(items: Item[], keyOf: (item: Item) => string) {
  const ref = useRef<Container>(null);
  const shown = useRef<{ key: string; item: Item; isGone: boolean }[]>([]);
  const rows = items.map((item) => ({ key: keyOf(item), item, isGone: false }));
  const kept = isInUse(ref.current) ? shown.current.map((row) => ({ ...row, isGone: true })) : [];
  // A Map keeps each key where it first came, with the value that came last.
  shown.current = [...new Map([...kept, ...rows].map((row) => [row.key, row])).values()];
  return { ref, rows: shown.current };
}
