/** The milliseconds that it takes to index, sort and serialise some rows. Run as a script, it prints them. */
export default function crunch({ rounds }) {
  const began = performance.now();
  let length = 0;
  for (let round = 0; round < rounds; round++) {
    const rows = Array.from({ length: 20_000 }, (_, i) => ({ id: i, name: `row ${(i * 7919 + round) % 10_007}` }));
    const index = Map.groupBy(rows, ({ name }) => name);
    length += JSON.parse(JSON.stringify(rows.toSorted((a, b) => (a.name < b.name ? -1 : 1)))).length + index.size;
  }
  if (length !== rounds * 30_007) throw new Error('The result is wrong');
  return performance.now() - began;
}

if (process.argv[2]) console.log(crunch({ rounds: Number(process.argv[2]) }));
