export const CONCURRENCY = 8;

export interface Payload {
  n: number;
  timed?: boolean;
  last?: boolean;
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
