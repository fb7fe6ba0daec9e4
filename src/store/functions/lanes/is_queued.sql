-- Whether a job waits in a lane. The index jobs_lanes has these jobs, and the running ones too.
create or replace function runner.is_queued(job runner.unfinished_jobs) returns boolean
language sql immutable as $$
  select job.run_at is not null and job.status <> 'running'
$$;
