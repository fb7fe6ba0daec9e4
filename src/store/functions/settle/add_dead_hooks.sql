-- Adds the `onDead` job of each of these jobs that has died in this transaction. `hooks` is [{id, token, task}].
-- Returns the notices sent.
create or replace function runner.add_dead_hooks(hooks jsonb) returns text[]
language plpgsql volatile as $$
declare
  dead record;
  notices text[] := '{}';
begin
  for dead in
    select job.id, runner.dead_letter_payload(job, failure) as payload,
      jsonb_build_object('task', hook.task, 'queue', job.queue, 'options', '{"isDeadHook": true}'::jsonb) as envelope
    from jsonb_to_recordset(hooks) as hook (id bigint, token bigint, task text)
    cross join lateral (select * from runner.jobs where id = hook.id and is_finished limit 1) as job
    cross join lateral (select * from runner.failures where job_id = hook.id and token = hook.token limit 1) as failure
    -- The time tells this transaction from an earlier one whose reply was lost, and from another reclaimer's.
    where job.token = hook.token and job.status in ('failed', 'crashed') and job.finished_at = runner.now()
  loop
    notices := notices || (runner.add_jobs(jsonb_build_array(dead.envelope), null, dead.payload, parent => dead.id)).heads;
  end loop;
  return notices;
end
$$;
