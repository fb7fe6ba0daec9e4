import { Queue } from 'pg-runner';

new Queue().add('receipt', { order: 1 }).then(({ id }) => console.log(id));
