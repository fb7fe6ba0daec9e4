export const CONCURRENCY = 8;

/** Its jobs never finish, and are left out of every count. */
export const BUSY_KEY = 'busy';

/** For the contenders that run one job at a time for each of a thousand keys. */
export function keyOf({ n }: Payload): string {
  return `key ${n % 1000}`;
}

export interface Payload {
  n: number;
  timed?: boolean;
  last?: boolean;
  hangsOnce?: boolean;
}

/** A queue, set up on an empty database. */
export interface Contender {
  add(payload: Payload): Promise<unknown>;
  addMany(payloads: Payload[]): Promise<unknown>;
  startWorker(): Promise<void>;
  /** Whether the outcome of every job is committed. */
  isSettled(): Promise<boolean>;
  close(): Promise<void>;
}

export interface Servers {
  databaseUrl: string;
  redisPort: number;
}
