create function runner.ms(milliseconds double precision) returns interval
language sql immutable as $$
  select milliseconds * interval '1 millisecond'
$$;

-- Places in a lane travel as whole microseconds, which a JavaScript number holds exactly.
create function runner.to_micros(moment timestamptz) returns bigint
language sql stable as $$
  select (extract(epoch from moment) * 1000000)::bigint
$$;

create function runner.from_micros(micros bigint) returns timestamptz
language sql stable as $$
  select timestamptz 'epoch' + micros * interval '1 microsecond'
$$;

create function runner.expiry(ttl double precision) returns timestamptz
language sql stable as $$
  select now() + runner.ms(nullif(ttl, 'Infinity'))
$$;

-- The wait after a failed attempt. `policy` is a list of delays, or {base, factor, cap, min, jitter}.
create function runner.retry_delay(policy jsonb, attempt integer) returns interval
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
