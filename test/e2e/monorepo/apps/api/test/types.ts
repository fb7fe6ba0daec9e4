// Only compiled: what `runner types` declares has to reach a CommonJS file, which has its own entry point for types.
import type { Queue } from 'pg-runner';

export async function addReceipts(queue: Queue): Promise<string> {
  // @ts-expect-error: the payload is wrong
  await queue.add('receipt', { order: 'one' });
  return queue.result((await queue.add('receipt', { order: 1 })).id);
}
