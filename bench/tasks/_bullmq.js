import { record } from './_record.js';

export default async (job) => record(job.data);
