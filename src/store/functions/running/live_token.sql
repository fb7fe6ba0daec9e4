-- A job's token while it is running, and otherwise null. Every write for a claim compares its own token with this. So
-- the write is safe to repeat after a lost reply, and a worker that was presumed dead cannot overwrite a later outcome.
create or replace function runner.live_token(status runner.status, token bigint) returns bigint
language sql immutable as $$
  select case when status = 'running' then token end
$$;
