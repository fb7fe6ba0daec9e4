-- Returns a date that has its zone, or refuses it.
create or replace function runner.checked_date(given text) returns timestamptz
language plpgsql stable strict as $$
begin
  if given ~* '^[0-9]{4}-[0-9-]{5}[T ][0-9]{2}:[0-9:.]+ ?(Z|[+-][0-9:]+)$' then
    if given::timestamptz >= 'epoch' then
      return given;
    end if;
  end if;
  return runner.refuse('run_at', 'a date since 1970 with its zone, such as ''2030-01-31T09:00:00Z''', given);
end
$$;
