-- Where a lane goes on once a claim has taken every due job that it could. Any that is left is locked by someone else,
-- and naming it as the head would make the worker spin.
create or replace function runner.past_due() returns timestamptz
language sql stable as $$
  select runner.now() + interval '1 microsecond'
$$;
