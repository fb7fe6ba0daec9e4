export const REDACTED = '[redacted]';

const SECRET =
  'passw(?:or)?d|passphrase|pwd|secret|token|authorization|cookie|credentials?|(?:api|access|private)[-_]?key';
const SECRET_KEY = new RegExp(`${SECRET}|^(?:pass|auth)$`, 'i');
const SECRET_PARAMETER = new RegExp(`([?&][\\w-]{0,40}?(?:${SECRET})=)[^&#\\s]+`, 'gi');
// Greedy up to the last @, because people leave an @ in a password unescaped.
const URL_PASSWORD = /(:\/\/[^\s:/]{0,200}:)[^\s/]{1,1000}@/g;
// HTTP clients hang the raw request on their errors.
const SECRET_HEADER = new RegExp(`(\\r\\n[\\w-]{0,40}?(?:${SECRET}): )[^\\r\\n]+`, 'gi');

export function isSecretKey(key: string): boolean {
  return SECRET_KEY.test(key);
}

/** Hides the passwords and tokens in any URL or HTTP header inside `text`. */
export function redactText(text: string): string {
  return text
    .replace(URL_PASSWORD, `$1${REDACTED}@`)
    .replace(SECRET_PARAMETER, `$1${REDACTED}`)
    .replace(SECRET_HEADER, `$1${REDACTED}`);
}
