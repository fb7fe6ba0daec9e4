-- Whether a payload is kept in its job's row. Copying so few bytes with the job costs less than a row in `payloads`.
create or replace function runner.is_tiny(payload text) returns boolean
language sql immutable as $$
  select octet_length(payload) <= 128
$$;
