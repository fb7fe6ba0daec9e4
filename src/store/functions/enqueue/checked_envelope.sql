-- Returns the arguments of runner.enqueue as an envelope for add_jobs, or refuses them.
create or replace function runner.checked_envelope(
  task text, run_at text, delay interval, queue text, priority numeric, key text, is_unique boolean, unique_key text,
  max_attempts numeric, retry_delay text, timeout text, ttl text, error_ttl text
) returns jsonb
language plpgsql stable as $$
declare
  ttl_words constant jsonb := '{"none": null, "inherit": "inherit"}';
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
  return envelope;
end
$$;
