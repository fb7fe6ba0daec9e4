// The conditions behind the filter `search`.
import { type Check, refuse } from '../../job/options/check.ts';

/** Adds a parameter to a statement, and gives its placeholder. */
export type Parameter = (value: unknown) => string;

export const searchText: Check<string> = (value, name) =>
  typeof value === 'string' && /^[^\0\p{Cs}]{1,1000}$/u.test(value)
    ? value
    : refuse(name, 'text of 1 to 1,000 characters, without U+0000', value);

/** Each gives the condition that a column has the text. */
export function searchTests(text: string, parameter: Parameter) {
  const escaped = JSON.stringify(text).slice(1, -1);
  const plain = contains(text, parameter);
  const inString = escaped === text ? plain : contains(escaped, parameter);
  const message = parameter(`"message":"(?:[^"\\\\]|\\\\.)*${anyCase(escaped)}`);
  return {
    name: plain,
    /** The text may be part of a string in it, or of the JSON itself, as `"id":41` is. */
    json: (column: string) => (escaped === text ? plain(column) : `(${plain(column)} or ${inString(column)})`),
    /** Its causes' messages count too. The JSON is not parsed, since a cast would refuse U+0000. */
    error: (column: string) => `(${inString(column)} and ${column} ~ ${message})`,
  };
}

/**
 * Which letters `ilike` folds depends on the database's locale. Under "C" it folds only ASCII, and is at its fastest.
 * So any other letter is a wildcard there, and a regular expression then checks the few rows that pass.
 */
function contains(text: string, parameter: Parameter): (column: string) => string {
  const literal = text.replace(/[\\%_]/g, '\\$&');
  const loose = literal.replace(/\P{ASCII}/gu, (letter) => (casesOf(letter).length > 1 ? '_' : letter));
  const like = parameter(`%${loose}%`);
  const exact = loose === literal ? undefined : parameter(anyCase(text));
  return (column) => `(${column} collate "C" ilike ${like}${exact ? ` and ${column} ~ ${exact}` : ''})`;
}

function anyCase(text: string): string {
  return Array.from(text, (character) => {
    const cases = casesOf(character);
    return cases.length > 1 ? `[${cases.join('')}]` : character.replace(/[\\^$.*+?()[\]{}|]/, '\\$&');
  }).join('');
}

function casesOf(character: string): string[] {
  const upper = character.toUpperCase();
  // Sigma has a second lower case, for the end of a word.
  const cases = [character, upper, character.toLowerCase(), upper.toLowerCase(), ...(upper === 'Σ' ? ['ς'] : [])];
  return [...new Set(cases)].filter((each) => [...each].length === 1);
}
