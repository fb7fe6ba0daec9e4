export const REDACTED = '[redacted]';

const SECRET =
  'passw(?:or)?d|passphrase|pwd|secret|token|authorization|cookie|credentials?|(?:api|access|private)[-_]?key';
const SECRET_NAME = `[\\w-]{0,40}?(?:${SECRET})[\\w-]{0,20}`;
const SECRET_KEY = new RegExp(`${SECRET}|^(?:pass|auth)$`, 'i');
const MAY_HOLD_ONE = new RegExp(`${SECRET}|@|bearer`, 'i');

/** In each, the first group is kept and the rest is the secret. */
const SECRETS_IN_TEXT = [
  // Up to the last @, because people leave @ and / unescaped in a password. Digits that end the host are its port.
  /(:\/\/[^\s:/?#]{0,200}:)(?!\d+(?:[/?#\s]|$))\S{1,1000}(?=@)/g,
  /(https?:\/\/)[^\s:/?#@]{1,1000}(?=@)/gi,
  new RegExp(`((?:^|[?&;,\\s])${SECRET_NAME}=)[^&#;\\s]+`, 'gi'),
  // HTTP clients hang the raw request, and its body, on their errors.
  new RegExp(`((?:\\r\\n${SECRET_NAME}|\\b(?:authorization|cookie)): )[^\\r\\n]+`, 'gi'),
  new RegExp(`("${SECRET_NAME}"\\s?:\\s?")(?:[^"\\\\]|\\\\.){1,4000}`, 'gi'),
  /(\bBearer )[\w.~+/=-]{16,}/g,
];

export function isSecretKey(key: string): boolean {
  return SECRET_KEY.test(key);
}

/** Hides the passwords and tokens in any URL, form, JSON or HTTP header inside `text`. */
export function redactText(text: string): string {
  if (!MAY_HOLD_ONE.test(text)) return text;
  return SECRETS_IN_TEXT.reduce((redacted, pattern) => redacted.replace(pattern, `$1${REDACTED}`), text);
}
