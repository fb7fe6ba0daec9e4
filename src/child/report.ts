import fs from 'node:fs';
import { REPORTS_FD, Report } from './protocol.ts';

// Captured at import, before a task can mock it.
const { writeSync } = fs;

/**
 * Writes frames synchronously, so that they reach the worker even if the next instruction is a segfault or an endless
 * loop. That is how the worker knows exactly which job crashed or hung.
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

/** The id of the job that the worker takes a frame to be about. */
let subject: string | undefined;

// The frames that these two give must be written before any other job's code runs.

/** The frame that has to come before those about this job, if one has to. */
export function about(jobId: string): string {
  if (jobId === subject) return '';
  subject = jobId;
  return `${Report.About}${jobId}\n`;
}

export function startMark(jobId: string): string {
  subject = jobId;
  return `${Report.Started}\n`;
}
