// A sandboxed child may send anything. These checks come before those that every child's frames get.
import { Report } from '../../child/protocol.ts';
import { MAX_DEPTH, MAX_VALUE_BYTES, TOO_DEEP } from '../../job/json/encode.ts';
import { shapeOf } from '../../job/json/parse.ts';

const MAX_REPORT_BYTES = 1024 * 1024;
/** Parsing a value with more members would block the worker for too long. */
const MAX_MEMBERS = 1_000_000;

/** Throws for a frame that a sandboxed child may not send. */
export function checkSandboxFrame(line: string): void {
  const tag = line[0];
  if (tag === Report.FollowUp || tag === Report.Suspended) throw new Error('a sandboxed task cannot enqueue jobs');
  if (tag === Report.Snoozed) throw new Error('a sandboxed task cannot snooze');
  const carriesValue = tag === Report.Completed || tag === Report.Request;
  if (Buffer.byteLength(line) > (carriesValue ? MAX_VALUE_BYTES + 1024 : MAX_REPORT_BYTES))
    throw new RangeError('a frame is over the size limit');
  const { depth, members } = shapeOf(line);
  if (depth > MAX_DEPTH) throw new RangeError(`a value ${TOO_DEEP}`);
  if (members > MAX_MEMBERS) throw new RangeError('a value has over a million members');
  // A trusted child's values are stored unparsed. A sandbox's are parsed here, so that invalid JSON cannot break a
  // later reader.
  const value = tag === Report.Completed ? line.slice(1) : carriesValue ? line.slice(line.indexOf('\t') + 1) : '';
  if (value !== '') JSON.parse(value);
}
