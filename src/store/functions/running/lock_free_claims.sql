-- Locks those of these jobs that are still running under their tokens, and gives their places in the arrays. It skips
-- any that someone else has locked: a caller that holds many rows and never waits for one cannot deadlock.
create or replace function runner.lock_free_claims(ids bigint[], tokens bigint[]) returns integer[]
language plpgsql volatile
set enable_seqscan = off
as $$
begin
  return array(
    select place from generate_subscripts(ids, 1) as place cross join lateral (
      select from runner.unfinished_jobs
      where id = ids[place] and runner.live_token(status, token) = tokens[place]
      for no key update skip locked
    ) as job
  );
end
$$;
