-- All that a worker must look for in case it has missed a notice, or because only time brings it about. It is one
-- statement, so that an idle worker sends few. `lanes` is an array of find_lanes' rows, each an array.
create or replace function runner.poll() returns json
language plpgsql volatile
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
begin
  return json_build_object(
    'lanes', array(select json_build_array(task, queue, priority, run_at_micros, id, due_in) from runner.find_lanes()),
    'hasCancellations', exists (select from runner.cancellations),
    'hasNewSignals', (select true from runner.signals where is_new order by workflow_id limit 1) is not null,
    'hasExpiredJobs', coalesce((select min(expires_at) from runner.finished_jobs) <= runner.now(), false),
    'hasExpiredLeases', exists (select from runner.workers where expires_at <= runner.now()),
    'nextTickIn', runner.ms_until((select min(next_at) from runner.schedules))
  );
end
$$;
