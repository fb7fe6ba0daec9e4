-- Takes jobs that the caller has locked and is about to start, and returns those that may start.
-- A debounced job may not while an earlier one of its identity is unfinished. It is put off, and release_follow_ups
-- brings it back. Otherwise it takes the key of a started job, so the next add makes a follow-up.
create or replace function runner.admit_debounced(locked tid[]) returns tid[]
language plpgsql volatile as $$
declare
  job record;
  admitted tid[] := '{}';
  held_since timestamptz;
begin
  for job in
    select ctid, id, unique_key, coalesce(parked_at, run_at) as due, options,
      case when options ? 'debounce' then runner.debounce_key(task, options, started => true) end as started_key
    from runner.unfinished_jobs where ctid = any (locked)
  loop
    if job.started_key <> job.unique_key then
      -- Finished jobs would now run after this one, so they lose their keys, and retry_jobs refuses them from now on. This also
      -- waits for a retry that is under way, which the next statement then sees.
      update runner.finished_jobs set unique_key = null
      where unique_key in (job.started_key, job.unique_key) and options ? 'debounce';

      if (select true from runner.unfinished_jobs where unique_key = job.started_key and not completing) then
        held_since := coalesce(runner.from_micros((job.options -> 'heldSince')::bigint), job.due);
        update runner.unfinished_jobs
        set run_at = runner.recheck_at(held_since), parked_at = null,
          options = options || jsonb_build_object('heldSince', runner.to_micros(held_since))
        where ctid = job.ctid;
        continue;
      end if;
      update runner.unfinished_jobs set unique_key = job.started_key, options = options - 'heldSince'
      where ctid = job.ctid returning ctid into job.ctid;
    end if;
    admitted := admitted || job.ctid;
  end loop;
  return admitted;
end
$$;
