-- JSON text as jsonb, for comparing and inspecting. jsonb refuses U+0000 and lone surrogates, so their escapes become
-- plain text. Backslashes are doubled, so that different strings stay different.
create or replace function runner.comparable(json_text text) returns jsonb
language sql immutable as $$
  select regexp_replace(json_text, E'\\\\(?:(\\\\)|(u0000|ud[89a-f]..))', E'\\\\\\\\\\1\\1\\2', 'gi')::jsonb
$$;
