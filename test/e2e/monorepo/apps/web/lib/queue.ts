import { Queue } from 'pg-runner';

let shared: Queue | undefined;

// Made on first use, because `next build` loads every route, often where there is no DATABASE_URL.
export const queue = () => (shared ??= new Queue());
