-- Those of this worker's claims that are to be cancelled, as {id, token}. It also deletes the marks of claims that are
-- over.
create or replace function runner.cancelled_claims(worker integer) returns setof text
language plpgsql volatile
set enable_seqscan = off
set jit = off
as $$
begin
  if not exists (select from runner.cancellations) then
    return;
  end if;
  delete from runner.cancellations where ctid = any (array(
    select ctid from runner.cancellations as asked
    where (select runner.live_token(status, token) from runner.unfinished_jobs where id = asked.job_id) is distinct from asked.token
    for update skip locked
  ));
  return query select json_build_object('id', job_id::text, 'token', token)::text from runner.cancellations as asked
  where (select worker_id from runner.unfinished_jobs where id = asked.job_id) = worker;
end
$$;
