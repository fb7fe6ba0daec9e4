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
  -- As in the library, a number whose double is beyond the safe integers must reach its task with the same digits.
  select number into rounded
  from jsonb_path_query(value, 'strict $.** ? (@.type() == "number") ? (@.abs() >= 9007199254740991.5)') as item,
    lateral (select item::numeric) as found (number)
  where number is distinct from runner.javascript_number(number)
  limit 1;
  if found then
    perform runner.refuse(
      'A number in the payload', 'one that a double holds digit for digit (send others as strings)', rounded::text
    );
  end if;
  return translate(given, E'\n\r\t', '   ');
end
$$;
