import fc from 'fast-check';

export const SEED = Number(process.env.TEST_SEED ?? 20270103);

export function holds<T>(property: fc.IProperty<T>, numRuns = 300): void {
  fc.assert(property, { seed: SEED, numRuns });
}

/** Any UTF-16 at all: U+0000, line breaks and lone surrogates included. */
export const anyText = fc.string({
  unit: fc.oneof(
    fc.constantFrom('\0', '\n', '\r', '\t', '"', '\\', '\ud800', '\udfff', '\u2028', '😀', ',', ']', '['),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
  ),
});

export const anyJson = fc.letrec((tie) => ({
  value: fc.oneof(
    { depthSize: 'small' },
    fc.oneof(
      anyText,
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      fc.integer(),
      fc.boolean(),
      fc.constant(null),
    ),
    fc.array(tie('value'), { maxLength: 5 }),
    fc.dictionary(anyText, tie('value'), { maxKeys: 5, noNullPrototype: true }),
  ),
})).value;
