-- Returns a name of a task, queue or key, or refuses it.
create or replace function runner.checked_name(name text, given text) returns text
language sql stable as $$
  select case when length(given) between 1 and 200 and given !~ E'[\\x01-\\x1f\\x7f-\\x9f]' then given
    else runner.refuse(name, 'a name of 1 to 200 characters, with no control characters', given) end
$$;
