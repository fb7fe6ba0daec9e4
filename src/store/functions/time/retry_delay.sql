-- The wait after a failed attempt. `policy` is a list of delays, or {base, factor, cap, min, jitter}.
create or replace function runner.retry_delay(policy jsonb, attempt integer) returns interval
language plpgsql volatile as $$
declare
  century constant double precision := 100 * 365.25 * 24 * 3600 * 1000;
  factor double precision;
  low double precision;
  high double precision;
  delay double precision;
begin
  if jsonb_typeof(policy) = 'array' then
    return runner.ms((policy ->> (least(attempt, jsonb_array_length(policy)) - 1))::double precision);
  end if;
  factor := policy ->> 'factor';
  low := policy -> 'jitter' ->> 0;
  high := policy -> 'jitter' ->> 1;
  -- e^200 is past any cap, and far from overflowing.
  delay := (policy ->> 'base')::double precision
    * case when (attempt - 1) * ln(factor) > 200 then exp(200) else power(factor, attempt - 1) end;
  delay := least(delay, (policy ->> 'cap')::double precision, century) * (low + random() * (high - low));
  return runner.ms(greatest(delay, (policy ->> 'min')::double precision));
end
$$;
