// Loads a list of jobs, which may take many requests.
import type { JobRow, Page } from '../../store/reports/browse.ts';
import type { Loading } from './loading.ts';
import { request, serverNow } from './request.ts';
import type { Params } from './route.tsx';

const SHOWN = 50;
/** A search is repeated after this many times as long as it took. Meanwhile only its rows are refreshed. */
const REST = 20;

export interface JobList extends Page<JobRow & { isGone?: boolean }> {
  isSearching: boolean;
  /** When the search began, and when it is due again, on the server's clock. */
  listedAt: number;
  dueAt: number;
}

/** While `isHeld`, the same jobs stay in the list, each with its present state. */
export async function loadJobs(filter: Params, { last, show, isWanted }: Loading<JobList>, isHeld: () => boolean) {
  const earlier = last?.isSearching ? undefined : last;
  if (earlier && (isHeld() || serverNow() < earlier.dueAt)) return refreshRows(earlier);

  const began = performance.now();
  let list: JobList = { items: [], next: null, looked: 0, isSearching: true, listedAt: 0, dueAt: 0 };
  for (let before = filter.before; list.isSearching && isWanted(); before = list.next) {
    const page = await request<Page<JobRow>>('jobs', { ...filter, before });
    const items = [...list.items, ...page.items];
    const took = performance.now() - began;
    list = {
      items: items.slice(0, SHOWN),
      next: items.length > SHOWN ? (items[SHOWN - 1] as JobRow).id : page.next,
      looked: list.looked + page.looked,
      backTo: page.backTo,
      isSearching: items.length <= SHOWN && page.next !== null,
      listedAt: serverNow() - took,
      // One slow answer says more about the database's state than about the search.
      dueAt: before === filter.before ? 0 : serverNow() + took * REST,
    };
    if (list.isSearching) show(earlier ? await refreshRows(earlier) : list);
  }
  return earlier && isHeld() ? refreshRows(earlier) : list;
}

async function refreshRows(list: JobList): Promise<JobList> {
  const rows = await request<JobRow[]>('rows', { ids: list.items.map(({ id }) => id).join() });
  return { ...list, items: list.items.map((old) => rows.find(({ id }) => id === old.id) ?? { ...old, isGone: true }) };
}
