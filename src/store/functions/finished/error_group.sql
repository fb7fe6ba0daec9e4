-- A hash that errors share if they differ only in their numbers and hex ids, or in the job that their child ran before.
-- A number that may be an HTTP status is kept: it can tell what is worth retrying from what is not.
create or replace function runner.error_group(error_start text) returns text
language sql immutable as $$
  select left(md5(regexp_replace(
    regexp_replace(
      split_part(coalesce(error_start, ''), ' (its child ran', 1), '[0-9a-f]{8}(-?[0-9a-f]{4})*[0-9a-f]*', '0', 'gi'
    ),
    E'(?<![0-9])(?!\\m[45][0-9]{2}\\M)[0-9]+', '0', 'g'
  )), 16)
$$;
