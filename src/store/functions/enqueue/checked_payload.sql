-- Returns JSON text as one line, or refuses it.
create or replace function runner.checked_payload(given text) returns text
language plpgsql immutable as $$
declare
  value jsonb;
  rounded numeric;
begin
  if octet_length(given) > 16 * 1024 * 1024 then
    raise program_limit_exceeded using message = 'payload is larger than the limit of 16 MB';
  end if;
  value := runner.comparable(given::json::text);
  if value @? 'strict $.**{200} ? (@.type() == "array" || @.type() == "object")' then
    raise program_limit_exceeded using message = 'payload is nested deeper than the limit of 200 levels';
  end if;
  select number into rounded
  from jsonb_path_query(value, 'strict $.** ? (@.type() == "number") ? (@.abs() > 9007199254740992)') as item,
    lateral (select item::numeric) as found (number)
  where case
    when abs(number) > 1.7976931348623157e308 then true
    -- Only an integer that is written out in full claims every digit. It may be exact, or a double's shortest spelling.
    else position(number::text in given) > 0 and scale(number) = 0
      and number <> (number::double precision)::text::numeric
      and length(rtrim(number::text, '0')) >= length(rtrim((number::double precision)::text::numeric::text, '0'))
      and mod(number, trunc(power(2::numeric, greatest(floor(log(2::numeric, round(abs(number), 40))) - 52, 0)))) <> 0
  end limit 1;
  if found then
    perform runner.refuse('A number in the payload', 'one that a double can hold. Give it as a string', rounded::text);
  end if;
  return translate(given, E'\n\r\t', '   ');
end
$$;
