import { TestQueue } from 'pg-runner/testing';
import { deliver } from '../src/smtp';

jest.mock('../src/smtp');

test('a mail that bounces is sent again', async () => {
  jest.mocked(deliver).mockRejectedValueOnce(new Error('bounced')).mockResolvedValue('sent');
  const queue = new TestQueue({ runners: './runners' });
  await queue.add('welcome', { to: 'ada@example.com' });

  const attempts = await queue.processAll();
  expect(attempts.map(({ status }) => status)).toEqual(['retrying', 'completed']);
  expect(deliver).toHaveBeenCalledWith('ada@example.com');
}, 30_000);
