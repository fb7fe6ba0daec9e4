export const REDACTED = '[redacted]';

const SECRET =
  'passw(?:or)?d|passphrase|pwd|secret|token|authorization|cookie|credentials?|(?:api|access|private)[-_]?key';
const SECRET_NAME = `[\\w-]{0,40}?(?:${SECRET})[\\w-]{0,20}`;
const SECRET_KEY = new RegExp(`${SECRET}|^(?:pass|auth)$`, 'i');
const MAY_HOLD_SECRET = new RegExp(`${SECRET}|@|bearer`, 'i');

/** In each pattern, the first group is kept and the rest of the match is redacted. */
const SECRETS_IN_TEXT = [
  // A URL's password runs to the last @, because people leave @ and / unescaped in it. A colon followed only by digits
  // is a port.
  /(:\/\/[^\s:/?#]{0,200}:)(?!\d+(?:[/?#\s]|$))\S{1,1000}(?=@)/g,
  /(https?:\/\/)[^\s:/?#@]{1,1000}(?=@)/gi,
  new RegExp(`((?:^|[?&;,\\s])${SECRET_NAME}=)[^&#;\\s]+`, 'gi'),
  // HTTP clients attach the raw request, with its headers and body, to their errors.
  new RegExp(`((?:\\r\\n${SECRET_NAME}|\\b(?:authorization|cookie)): )[^\\r\\n]+`, 'gi'),
  new RegExp(`("${SECRET_NAME}"\\s?:\\s?")(?:[^"\\\\]|\\\\.){1,4000}`, 'gi'),
  /(\bBearer )[\w.~+/=-]{16,}/g,
];

export function isSecretKey(key: string): boolean {
  return SECRET_KEY.test(key);
}

/** Hides the passwords and tokens in any URL, form, JSON or HTTP header inside `text`. */
export function redactText(text: string): string {
  if (!MAY_HOLD_SECRET.test(text)) return text;
  return SECRETS_IN_TEXT.reduce((redacted, pattern) => redacted.replace(pattern, `$1${REDACTED}`), text);
}
