import { workflow } from 'pg-runner';

export default workflow({
  cron: '* * * * * *',
  run: (_, wf) => Promise.all([wf.run('fresh'), wf.run('work', { n: 0 }), wf.sleep('10ms')]),
});
