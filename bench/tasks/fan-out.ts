import { workflow } from 'pg-runner';

export default workflow({
  async run(count: number, wf) {
    await Promise.all(Array.from({ length: count }, (_, n) => wf.run('plain', { n })));
  },
});
