// Everything in the chaos run that depends on how the store lays out its tables.

/** Fills `runner.changed` with the jobs that change after they have finished, other than by a manual retry. */
export const WATCH_FINISHED_JOBS = `
  create table runner.changed (id bigint);
  create function runner.note_change() returns trigger language plpgsql as $$
    begin insert into runner.changed values (old.id); return null; end $$;
  create trigger changed after update on runner.jobs for each row
  when (
    old.status in ('completed', 'failed', 'crashed', 'cancelled') and new.round = old.round
    and (new.status, new.result, new.attempt) is distinct from (old.status, old.result, old.attempt)
    -- A cancel that was waiting takes effect in the commit that settles the attempt.
    and not (new.status = 'cancelled' and old.status <> 'completed' and old.finished_at = now())
  ) execute function runner.note_change()`;

/** Gives a `StoredJob` for each job, oldest first. */
export const READ_JOBS = `
    select id, task, options ->> 'key' as key, payload::json, status, attempt, round, result::json,
      parent_id as "parentId", worker_id as "workerId",
      array(
        select json_build_object('round', round, 'attempt', attempt, 'cause', cause) from runner.failures
        where job_id = job.id order by token
      ) as errors
    from runner.jobs as job order by job.id`;

/** Gives a `JobState` for each job. */
export const READ_STATES = 'select id, status, attempt, started_at::text as "startedAt" from runner.jobs';

export const COUNT_UNFINISHED = 'select count(*)::int from runner.jobs where finished_at is null';

export const BREAK_THE_FENCE = `do $$ begin
    execute regexp_replace(pg_get_functiondef('runner.complete_jobs'::regproc), 'and [^ ]*live_token[^;]*', '');
  end $$`;

export const BREAK_RECLAIMING = `create function runner.skip() returns trigger language plpgsql as $$ begin return null; end $$;
    create trigger skip before update on runner.workers for each row when (new.epoch is null) execute function runner.skip()`;
