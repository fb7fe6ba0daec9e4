import { frame, type OwnMemory, Report } from './protocol.ts';

/**
 * Whether the worker reads memory use from /proc. The variable lets tests on Linux exercise the code for other systems.
 */
export const READS_PROC = process.platform === 'linux' && !process.env.PG_RUNNER_TEST_WITHOUT_PROC;

// Captured at import, before a task can mock them.
const { rss } = process.memoryUsage;
const { resourceUsage } = process;

/** Without /proc the worker's samples are slow and can miss a quick job, so the child reports its own memory use. */
export function memoryFrame(): string {
  if (READS_PROC) return '';
  return frame(Report.Memory, { size: rss(), peak: resourceUsage().maxRSS * 1024 } satisfies OwnMemory);
}

let growsSlowly = false;

/**
 * Makes V8 grow its heap slowly, at some cost in speed. By default V8 sizes the heap for the machine, and lets garbage
 * reach several times the live data. A reused child's heap limits were fixed at its start, but its growth rate can
 * still change.
 */
export function setSlowHeapGrowth(wanted = false): void {
  if (wanted === growsSlowly) return;
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  setFlagsFromString(`--heap-growing-percent=${wanted ? 40 : 0}`);
  setFlagsFromString(`--semi-space-growth-factor=${wanted ? 1 : 2}`);
  growsSlowly = wanted;
}
