-- Stores the value of ctx.progress, unless the claim is over.
create or replace function runner.store_progress(job_id bigint, claim_token bigint, value text) returns void
language plpgsql volatile
set enable_seqscan = off
as $$
begin
  update runner.unfinished_jobs set progress = value where id = job_id and runner.live_token(status, token) = claim_token;
end
$$;
