-- Claims for a task with no limits: up to `slots` jobs for idle children, then up to `prefetch` more, for as long as
-- they are fit to wait in the worker. The three arrays give lanes of one task and queue, best priority first, and the
-- position at which each is searched. A lane is read only if those before it have too few jobs.
-- `last_lane` is the index of the last that was read, which goes on from (next_run_at, next_id). `blocked` says that it
-- stopped there at a job which needs an idle child.
create or replace function runner.claim_unlimited(
  worker integer, lane_task text, lane_queue text, priorities smallint[], from_micros bigint[], from_ids bigint[],
  slots integer, prefetch integer, task_max_attempts integer,
  out lines text, out blocked boolean, out last_lane integer, out next_run_at timestamptz, out next_id bigint
)
language plpgsql volatile as $$
declare
  locked tid[];
  lanes integer[];
  ids bigint[];
  run_ats timestamptz[];
  may_prefetch boolean[];
  sizes integer[];
  bytes bigint;
  has_debounced boolean;
  taken integer;
begin
  -- A worker's death spends an attempt of each job that it holds, so a prefetched one must have another to spare.
  -- Only first attempts qualify, so that a job which kills workers soon runs without company.
  select array_agg(ctid), array_agg(lane), array_agg(id), array_agg(run_at),
    array_agg(spare and size <= 16384 and debounced is not true), array_agg(size), sum(size), bool_or(debounced)
  into locked, lanes, ids, run_ats, may_prefetch, sizes, bytes, has_debounced
  from (
    select lane, job.* from generate_series(1, cardinality(priorities)) as lane cross join lateral (
      select ctid, id, run_at, coalesce(payload_size, octet_length(tiny_payload)) as size,
        attempt = 0 and coalesce((options -> 'maxAttempts')::integer, task_max_attempts) > 1 as spare,
        options ? 'debounce' as debounced
      from runner.unfinished_jobs
      where runner.is_in_lane(unfinished_jobs, lane_task, lane_queue, priorities[lane])
        and run_at <= runner.now() and (run_at, id) >= (runner.from_micros(from_micros[lane]), from_ids[lane])
      order by run_at, id
      limit slots + prefetch
      for update skip locked
    ) as job
    limit slots + prefetch
  ) as due;

  taken := coalesce(array_position(may_prefetch, false, slots + 1) - 1, cardinality(locked), 0);
  if bytes > runner.max_claim_bytes() then
    select greatest(count(*), least(taken, 1)) into taken
    from (select sum(size) over (rows unbounded preceding) as so_far from unnest(sizes[:taken]) as size) as running
    where so_far <= runner.max_claim_bytes();
  end if;
  blocked := taken < coalesce(cardinality(locked), 0);
  if blocked then
    last_lane := lanes[taken + 1];
    next_run_at := run_ats[taken + 1];
    next_id := ids[taken + 1];
  elsif taken = slots + prefetch then
    last_lane := lanes[taken];
    next_run_at := run_ats[taken];
    next_id := ids[taken] + 1;
  else
    last_lane := cardinality(priorities);
    next_run_at := runner.past_due();
    next_id := 0;
  end if;

  locked := locked[:taken];
  if has_debounced then
    locked := runner.admit_debounced(locked);
  end if;
  lines := (runner.start_jobs(worker, locked, task_max_attempts, limited => false)).lines;
end
$$;
