// Everything in the chaos run that depends on how the store lays out its tables.

/** Fills `runner.changed` with the jobs that change after they have finished, other than by a manual retry. */
export const WATCH_FINISHED_JOBS = `
  create table runner.changed (id bigint);
  create function runner.note_change() returns trigger language plpgsql as $$
    begin insert into runner.changed values (old.id); return null; end $$;
  create trigger changed after update on runner.finished_jobs for each row
  when (
    (new.status, new.result, new.attempt) is distinct from (old.status, old.result, old.attempt)
    -- A cancel that was waiting takes effect in the commit that settles the attempt.
    and not (new.status = 'cancelled' and old.status <> 'completed' and old.finished_at = now())
  ) execute function runner.note_change();

  -- A job could also change by being reopened and finishing again, in the same round.
  create table runner.finishes (id bigint, round integer, primary key (id, round));
  create function runner.note_finish() returns trigger language plpgsql as $$
    begin
      insert into runner.finishes values (new.id, new.round) on conflict do nothing;
      if not found then insert into runner.changed values (new.id); end if;
      return null;
    end $$;
  create trigger finished after insert on runner.finished_jobs for each row execute function runner.note_finish()`;

/** Gives a `StoredJob` for each job, oldest first. */
export const READ_JOBS = `
    select id, task, options ->> 'key' as key, payload::json, status, attempt, round, result::json,
      parent_id as "parentId", worker_id as "workerId",
      array(
        select json_build_object('round', round, 'attempt', attempt, 'cause', cause, 'signal', error::json #>> '{args,signal}')
        from runner.failures
        where job_id = job.id order by token
      ) as errors
    from runner.jobs as job order by job.id`;

/** Gives a `JobState` for each job. */
export const READ_STATES = 'select id, status, attempt, started_at::text as "startedAt" from runner.jobs';

export const COUNT_UNFINISHED = 'select count(*)::int from runner.unfinished_jobs';

/** A result that arrives after its job was reclaimed is stored as if it had come in time. */
export const BREAK_THE_FENCE = `
  create function runner.accept_late() returns trigger language plpgsql as $$
    begin
      update runner.finished_jobs set status = 'completed', result = new.late_result where id = new.job_id;
      return null;
    end $$;
  create trigger accept_late after update of late_result on runner.failures
  for each row execute function runner.accept_late()`;

export const BREAK_RECLAIMING = `create function runner.skip() returns trigger language plpgsql as $$ begin return null; end $$;
    create trigger skip before update on runner.workers for each row when (new.epoch is null) execute function runner.skip()`;
