-- The job, locked, if it is still running under `claim`'s id and token. Otherwise null.
create function runner.fenced(claim jsonb) returns runner.jobs
language sql volatile as $$
  select * from runner.jobs
  where id = (claim ->> 'id')::bigint and runner.live_token(status, token) = (claim -> 'token')::integer
  for no key update
$$;

-- Adds the jobs that a running one has enqueued. `sequel` is {id, token, ttl, errorTtl, envelopes, picks}, where the
-- ttls are the parent's explicit ones. Its children inherit whatever it would take itself.
create function runner.add_children(parent runner.jobs, sequel jsonb, picks integer[], payloads text, out new_ids text, out heads text[])
language sql volatile as $$
  select * from runner.add_jobs(
    sequel -> 'envelopes', picks, payloads, parent.id,
    coalesce((sequel ->> 'ttl')::double precision, parent.ttl),
    coalesce((sequel ->> 'errorTtl')::double precision, parent.error_ttl)
  )
$$;

-- Returns the lanes that it has woken.
create function runner.chain_jobs(sequel jsonb, payloads text, completes boolean) returns text[]
language plpgsql volatile as $$
declare
  parent constant runner.jobs := runner.fenced(sequel);
begin
  if parent.id is null or payloads = '' then
    return '{}';
  end if;
  -- It is completing in this commit, so a job that chains its own successor must not be taken for that one's duplicate.
  if parent.unique_key is not null and completes then
    update runner.jobs set finished_at = now() where id = parent.id;
  end if;
  return (select heads from runner.add_children(parent, sequel, (sequel ->> 'picks')::integer[], payloads));
end
$$;

-- Stores a step's result with the jobs enqueued inside it. Safe to repeat after a lost reply. False if the claim is over.
create function runner.save_step(sequel jsonb, payloads text, step_name text, step_result text) returns boolean
language plpgsql volatile
set enable_seqscan = off
as $$
declare
  job constant runner.jobs := runner.fenced(sequel);
begin
  if job.id is null then
    return false;
  end if;
  insert into runner.steps (job_id, name, result) values (job.id, step_name, step_result) on conflict do nothing;
  if found then
    perform runner.chain_jobs(sequel, payloads, false);
  end if;
  return true;
end
$$;
