-- The one function that is meant for users. Their views, triggers and grants depend on its signatures, so none of those
-- may ever be dropped. Its checks are those of the library's `add`.
-- `payload` is JSON text, or any value that to_json takes. Returns the job's id, or its duplicate's.
create or replace function runner.enqueue(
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
    'unique', case
      when is_unique then 'true'
      when unique_key is not null then to_jsonb(runner.checked_name('unique_key', unique_key))
    end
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
      create or replace function runner.enqueue(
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
