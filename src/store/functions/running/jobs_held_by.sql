-- The jobs that are running under this worker.
create or replace function runner.jobs_held_by(worker integer) returns setof runner.unfinished_jobs
language sql stable as $$
  select job.*
  from (select distinct unnest(job_ids) as id from runner.claims where worker_id = worker) as claimed
  cross join lateral (select * from runner.unfinished_jobs where id = claimed.id limit 1) as job
  where job.status = 'running' and job.worker_id = worker
$$;
