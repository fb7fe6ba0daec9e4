-- A claim takes up to this many bytes of payloads, or one larger payload.
create or replace function runner.max_claim_bytes() returns integer
language sql immutable as $$
  select 8 * 1024 * 1024
$$;
