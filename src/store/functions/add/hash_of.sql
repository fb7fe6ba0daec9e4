-- Text of any length as a value for the index of unique keys.
create or replace function runner.hash_of(identity text) returns uuid
language sql stable as $$
  select encode(substr(sha256(convert_to(identity, 'UTF8')), 1, 16), 'hex')::uuid
$$;
