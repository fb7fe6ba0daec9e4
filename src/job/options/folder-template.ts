import { PayloadError } from '../errors/classes.ts';
import { parsePayload } from '../json/parse.ts';
import { type Check, refuse, text } from './check.ts';

const PLACEHOLDER = /\{(?:jobId|payload((?:\.[\w-]+)+))\}/g;
/** A single path segment, with no slash, leading dot or control character. */
const FOLDER_NAME = /^(?!\.)[^/\\\p{Cc}\p{Cs}]{1,200}$/u;

/** A path with `{jobId}` or `{payload.field}` in it, which each job fills in. */
export const folderTemplate: Check<string> = (value, name) =>
  /[{}]/.test(text(value, name).replace(PLACEHOLDER, ''))
    ? refuse(name, "a path whose placeholders are {jobId} or {payload.field}, such as 'uploads/{payload.id}'", value)
    : String(value);

/** The part of the template before the first segment with a placeholder. Every job's folder is inside it. */
export function fixedPartOf(template: string): string {
  return template.replace(/[^/]*\{.*/s, '');
}

/**
 * Fills in the placeholders for one job. A payload is untrusted, so each value must be a single folder name and cannot
 * escape the granted folder.
 */
export function fillTemplate(template: string, job: { id: string; payload: string }): string {
  return template.replace(PLACEHOLDER, (_, path?: string) => {
    if (path === undefined) return job.id;
    let value = parsePayload(job.payload);
    for (const key of path.slice(1).split('.')) value = Object.getOwnPropertyDescriptor(Object(value), key)?.value;
    if (['string', 'number'].includes(typeof value) && FOLDER_NAME.test(String(value))) return String(value);
    const given = JSON.stringify(value)?.slice(0, 80);
    throw new PayloadError(`payload${path} must name one folder, with no slash or leading dot, but got ${given}`);
  });
}
