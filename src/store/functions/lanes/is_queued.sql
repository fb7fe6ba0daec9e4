-- Whether a job is in a lane. This is the condition of the index jobs_lanes.
create or replace function runner.is_queued(job runner.jobs) returns boolean
language sql immutable as $$
  select job.status in ('pending', 'retrying', 'waiting') and job.run_at is not null
$$;
