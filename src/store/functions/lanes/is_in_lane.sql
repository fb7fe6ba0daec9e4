-- Whether a job waits in this lane. The hash leads the planner to the index, and the rest tells apart lanes that share
-- a hash.
create or replace function runner.is_in_lane(
  job runner.unfinished_jobs, task text, queue text, priority smallint
) returns boolean
language sql immutable as $$
  select runner.is_queued(job) and runner.lane_of(job.task, job.queue) = runner.lane_of(task, queue)
    and job.priority = priority and job.task = task and job.queue = queue
$$;
