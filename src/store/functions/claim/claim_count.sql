-- How many times a job with this token has been claimed. See next_token.
create or replace function runner.claim_count(token bigint) returns bigint
language sql immutable as $$
  select token >> 26
$$;
