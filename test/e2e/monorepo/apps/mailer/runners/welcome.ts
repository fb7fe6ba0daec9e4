import { task } from 'pg-runner';
import { deliver } from '../src/smtp';

export default task({ run: ({ to }: { to: string }) => deliver(to) });
