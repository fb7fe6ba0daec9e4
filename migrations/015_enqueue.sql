-- runner.enqueue is the one function here that is meant for users. Its checks are those of the library's `add`.

create function runner.refuse(name text, expected text, given text) returns text
language plpgsql stable as $$
begin
  raise invalid_parameter_value using message = format('%s must be %s, but got %s', name, expected, quote_nullable(left(given, 80)));
end
$$;

create function runner.checked_name(name text, given text) returns text
language sql stable as $$
  select case when length(given) between 1 and 200 and given !~ E'[\\x01-\\x1f\\x7f-\\x9f]' then given
    else runner.refuse(name, 'a name of 1 to 200 characters, with no control characters', given) end
$$;

create function runner.checked_integer(name text, given numeric, low integer, high integer) returns integer
language sql stable strict as $$
  select case when given between low and high and given = trunc(given) then given::text
    else runner.refuse(name, format('a whole number from %s to %s', low, high), given::text) end::numeric::integer
$$;

create function runner.checked_length(name text, given interval, least_ms integer) returns double precision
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

-- In milliseconds, or as the JSON for whichever of `words` it is.
create function runner.checked_duration(name text, given text, least_ms integer, words jsonb) returns jsonb
language plpgsql stable strict as $$
begin
  given := lower(trim(given));
  if not words ? given and given !~ '^(0|[0-9.]+ ?[a-z]+)$' then
    perform runner.refuse(name, 'a duration with a unit, such as ''500ms'', ''30s'', ''1h'' or ''7d''', given);
  end if;
  return coalesce(words -> given, to_jsonb(runner.checked_length(name, case when not words ? given then given::interval end, least_ms)));
end
$$;

create function runner.checked_date(given text) returns timestamptz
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

-- Returns it as one line.
create function runner.checked_payload(given text) returns text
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

-- `payload` is JSON text, or any value that to_json takes. Returns the job's id, or its duplicate's.
create function runner.enqueue(
  task text, payload anycompatible = '{}'::text, run_at text = null, delay interval = null,
  queue text = null, priority numeric = null, key text = null, is_unique boolean = null, unique_key text = null,
  max_attempts numeric = null, retry_delay text = null, timeout text = null, ttl text = null, error_ttl text = null
) returns bigint
language plpgsql volatile
set extra_float_digits = 1
as $$
declare
  ttl_words constant jsonb := '{"none": null, "inherit": "inherit"}';
  json_text constant text := case
    when pg_typeof(payload) in ('text', 'varchar') then payload::text else to_json(payload)::text
  end;
  envelope jsonb;
begin
  if run_at is not null and delay is not null then
    raise invalid_parameter_value using message = 'Give a delay or a time to run at, not both';
  elsif is_unique is not null and unique_key is not null then
    raise invalid_parameter_value using message = 'Give is_unique or unique_key, not both';
  end if;
  envelope := jsonb_strip_nulls(jsonb_build_object(
    'task', runner.checked_name('task', task),
    'queue', runner.checked_name('queue', coalesce(queue, 'default')),
    'priority', runner.checked_integer('priority', priority, -32768, 32767),
    'delay', runner.checked_length('delay', delay, 0),
    'runAt', runner.checked_date(run_at),
    'unique', case when is_unique then 'true' when unique_key is not null then to_jsonb(runner.checked_name('unique_key', unique_key)) end
  ));
  if num_nonnulls(key, max_attempts, retry_delay, timeout, ttl, error_ttl) > 0 then
    envelope := envelope || jsonb_build_object('options', (
      select jsonb_object_agg(name, value) from (values
        ('key', case when key is not null then to_jsonb(runner.checked_name('key', key)) end),
        ('maxAttempts', to_jsonb(runner.checked_integer('max_attempts', max_attempts, 1, 1000000000))),
        ('retryDelay', (
          select jsonb_agg(runner.checked_duration('retry_delay', each_delay, 0, '{}'))
          from regexp_split_to_table(retry_delay, ',') as each_delay
        )),
        ('timeout', runner.checked_duration('timeout', timeout, 1, '{"none": null}')),
        ('ttl', runner.checked_duration('ttl', ttl, 0, ttl_words)),
        ('errorTtl', runner.checked_duration('error_ttl', error_ttl, 0, ttl_words))
      ) as given (name, value) where value is not null
    ));
  end if;
  return (runner.add_jobs(jsonb_build_array(envelope), null, runner.checked_payload(coalesce(json_text, '{}')))).new_ids;
end
$$;

-- For a run_at that has a type already. Its text has a zone only if it is a timestamptz, so the others are refused
-- where a cast would have read them in the session's zone.
do $do$
declare
  type text;
begin
  foreach type in array array['timestamptz', 'timestamp', 'date'] loop
    execute format($overload$
      create function runner.enqueue(
        task text, payload anycompatible, run_at %s,
        queue text = null, priority numeric = null, key text = null, is_unique boolean = null, unique_key text = null,
        max_attempts numeric = null, retry_delay text = null, timeout text = null, ttl text = null, error_ttl text = null
      ) returns bigint
      language plpgsql volatile as $$
      begin
        return runner.enqueue(
          task, payload, to_json(run_at) #>> '{}', null::interval, queue, priority, key, is_unique, unique_key,
          max_attempts, retry_delay, timeout, ttl, error_ttl
        );
      end
      $$
    $overload$, type);
  end loop;
end
$do$;
