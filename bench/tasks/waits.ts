import { workflow } from 'pg-runner';
import { record } from './_record.js';

export default workflow({
  async run(n: number, wf) {
    await wf.waitFor('go');
    record({ n, timed: true });
  },
});
