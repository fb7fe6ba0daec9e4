// A call's signature is what a replay compares with the stored call. A step's is its task's name, a space and its
// payload's hash. A wait's is its signal's name, a space and a question mark. A sleep's is only its length.
import { createHash } from 'node:crypto';

export function stepSignature(task: string, payload: string): string {
  return `${task} ${createHash('sha1').update(payload).digest('base64url').slice(0, 16)}`;
}

export function waitSignature(signal: string): string {
  return `${signal} ?`;
}

export function isSleep(signature: string): boolean {
  return !signature.includes(' ');
}

export function describeCall(signature: string): string {
  if (isSleep(signature)) return 'a sleep';
  const name = `"${signature.slice(0, signature.lastIndexOf(' '))}"`;
  return signature.endsWith(' ?') ? `a wait for ${name}` : name;
}
