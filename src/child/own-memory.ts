import { frame, type OwnMemory, Report } from './protocol.ts';

/** Whether the worker reads memory from /proc. The variable lets tests on Linux take the way of other systems. */
export const READS_PROC = process.platform === 'linux' && !process.env.PG_RUNNER_TEST_WITHOUT_PROC;

// Taken now, before a task can mock them.
const { rss } = process.memoryUsage;
const { resourceUsage } = process;

/** Without /proc the worker's samples are slow and can miss a quick job, so the child tells its own size. */
export function memoryFrame(): string {
  if (READS_PROC) return '';
  return frame(Report.Memory, { size: rss(), peak: resourceUsage().maxRSS * 1024 } satisfies OwnMemory);
}
