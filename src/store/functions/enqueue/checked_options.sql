-- Adds to an envelope the `options` of runner.enqueue, or refuses them. They have the library's names.
create or replace function runner.checked_options(envelope jsonb, given jsonb) returns jsonb
language plpgsql stable as $$
declare
  debounce jsonb := given -> 'debounce';
  options jsonb := coalesce(envelope -> 'options', '{}');
begin
  if jsonb_typeof(given) <> 'object' or given - '{debounce, maxCpu, maxMemory}'::text[] <> '{}' then
    perform runner.refuse('options', 'an object with any of debounce, maxCpu and maxMemory', given::text);
  end if;
  if given ? 'maxCpu' then
    options := options || jsonb_build_object('maxCpu', runner.checked_duration('maxCpu', given ->> 'maxCpu', 1, '{}'));
  end if;
  if given ? 'maxMemory' then
    options := options || jsonb_build_object('maxMemory', runner.checked_memory('maxMemory', given ->> 'maxMemory'));
  end if;

  if debounce is not null then
    if jsonb_typeof(debounce) <> 'object' or debounce - '{key, wait, maxWait}'::text[] <> '{}' then
      perform runner.refuse('debounce', 'an object with a key, and any of wait and maxWait', debounce::text);
    elsif envelope ?| '{unique, delay, runAt}' then
      raise invalid_parameter_value using message = 'A debounced job cannot be unique, or have a delay or a time to run at';
    end if;
    debounce := jsonb_strip_nulls(jsonb_build_object(
      'key', runner.checked_name('debounce.key', debounce ->> 'key'),
      'wait', runner.checked_duration('debounce.wait', debounce ->> 'wait', 0, '{}'),
      'maxWait', runner.checked_duration('debounce.maxWait', debounce ->> 'maxWait', 0, '{}')
    ));
    if debounce -> 'maxWait' < debounce -> 'wait' then
      raise invalid_parameter_value using message = 'debounce.maxWait must be at least as long as debounce.wait';
    end if;
    options := options || jsonb_build_object('debounce', debounce);
    envelope := envelope || jsonb_build_object('delay', coalesce(debounce -> 'wait', '0'));
  end if;
  return case when options = '{}' then envelope else envelope || jsonb_build_object('options', options) end;
end
$$;
