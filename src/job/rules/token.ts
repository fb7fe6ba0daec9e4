/** What each claim of a job adds to its token, leaving aside the random bits that `next_token.sql` puts below it. */
const CLAIM = 2 ** 26;

export function isFirstClaim(token: number): boolean {
  return token < 2 * CLAIM;
}

/** A token that counts one more claim than this one does. */
export function tokenAfter(token: number): number {
  return token + CLAIM;
}
