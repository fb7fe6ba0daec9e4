import fs from 'node:fs';
import { REPORTS_FD } from './protocol.ts';

// Taken now, before a task can mock it.
const { writeSync } = fs;

/**
 * Blocks until the kernel has the frames. So they reach the worker even if the next instruction is a segfault or an
 * endless loop, which is what makes blame exact.
 */
export function report(frames: string): void {
  if (frames.length < 1024) {
    // A write this small is never split.
    writeSync(REPORTS_FD, frames);
    return;
  }
  const bytes = Buffer.from(frames);
  for (let sent = 0; sent < bytes.length; ) sent += writeSync(REPORTS_FD, bytes, sent);
}
