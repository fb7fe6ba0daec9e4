// A sandboxed child may send anything. These checks come before those that every child's frames get.
import { Report } from '../../child/protocol.ts';
import { MAX_DEPTH, MAX_VALUE_BYTES, TOO_DEEP } from '../../job/json/encode.ts';
import { shapeOf } from '../../job/json/parse.ts';

const LONGEST_REPORT = 1024 * 1024;
/** More would hold up the worker while it parses them. */
const MOST_MEMBERS = 1_000_000;

/** Throws for a frame that a sandboxed child may not send. */
export function screenFrame(line: string): void {
  const tag = line[0];
  if (tag === Report.Attached || tag === Report.Suspended) throw new Error('a sandboxed task cannot enqueue jobs');
  if (tag === Report.Snoozed) throw new Error('a sandboxed task cannot snooze');
  const carriesValue = tag === Report.Completed || tag === Report.Asked;
  if (Buffer.byteLength(line) > (carriesValue ? MAX_VALUE_BYTES + 1024 : LONGEST_REPORT))
    throw new RangeError('a frame is over the size limit');
  const { depth, members } = shapeOf(line);
  if (depth > MAX_DEPTH) throw new RangeError(`a value ${TOO_DEEP}`);
  if (members > MOST_MEMBERS) throw new RangeError('a value has over a million members');
  // Any other child's values are passed on unparsed. Whoever reads these must be able to.
  const value = tag === Report.Completed ? line.slice(1) : carriesValue ? line.slice(line.indexOf('\t') + 1) : '';
  if (value !== '') JSON.parse(value);
}
