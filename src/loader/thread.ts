// What `module.register` runs in a thread of its own, on a Node that has no synchronous hooks.
import { createRequire } from 'node:module';

type Loader = typeof import('./index.ts');
type Hooks = ReturnType<Loader['initializeThread']>;

const loader: Loader = createRequire(import.meta.url)('./bundle.cjs');
const isFirst = !import.meta.url.endsWith('?again');
let hooks: Hooks;

export function initialize(data: Parameters<Loader['initializeThread']>[0]): void {
  hooks = loader.initializeThread(data);
}

export const resolve = isFirst ? (...args: Parameters<Hooks['resolve']>) => hooks.resolve(...args) : undefined;
export const load = isFirst ? (...args: Parameters<Hooks['load']>) => hooks.load(...args) : undefined;
