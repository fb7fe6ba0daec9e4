import { workflow } from 'pg-runner';

export default workflow({
  async run(count: number, wf) {
    for (let n = 0; n < count; n++) await wf.run('plain', { n });
  },
});
