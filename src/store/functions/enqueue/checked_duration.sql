-- Returns a duration such as '30s' in milliseconds, or refuses it. `words` maps any words that it may be to their
-- values.
create or replace function runner.checked_duration(name text, given text, least_ms integer, words jsonb) returns jsonb
language plpgsql stable strict as $$
begin
  given := lower(trim(given));
  if not words ? given and given !~ '^(0|[0-9.]+ ?[a-z]+)$' then
    perform runner.refuse(name, 'a duration with a unit, such as ''500ms'', ''30s'', ''1h'' or ''7d''', given);
  end if;
  return coalesce(
    words -> given,
    to_jsonb(runner.checked_length(name, case when not words ? given then given::interval end, least_ms))
  );
end
$$;
