-- The payload of an `onDead` job, as `DeadLetter` in job/api/job.ts describes it. The dead job's own payload is left out
-- if it could not be added as a part of this one: it may be too large or too deep, or be the very reason for the death.
create or replace function runner.dead_letter_payload(job runner.jobs, failure runner.failures) returns text
language plpgsql stable as $$
declare
  rest constant text := concat(
    '{"id":"', job.id, '","task":', to_json(job.task), ',"key":', coalesce(to_json(nullif(runner.key_of(job.options), '')), 'null'),
    ',"error":{"cause":', to_json(failure.cause), ',"attempt":', failure.attempt, ',', substr(failure.error, 2)
  );
begin
  return runner.checked_payload(concat(rest, ',"payload":', job.payload, '}'));
exception when data_exception or program_limit_exceeded then
  return concat(rest, ',"payload":null,"truncated":true}');
end
$$;
