-- Returns an interval in milliseconds, or refuses it.
create or replace function runner.checked_length(name text, given interval, least_ms integer) returns double precision
language plpgsql stable strict as $$
declare
  milliseconds constant double precision := extract(epoch from given) * 1000;
begin
  if milliseconds < least_ms or given > '100 years' then
    perform runner.refuse(name, format('from %sms to 100 years', least_ms), given::text);
  end if;
  return milliseconds;
end
$$;
