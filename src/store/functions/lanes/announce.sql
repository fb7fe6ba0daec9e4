-- Sends a notice to every worker, at the commit, and returns it. notices.ts reads them.
create or replace function runner.announce(notice text) returns text
language plpgsql volatile as $$
begin
  perform pg_notify('runner', notice);
  return notice;
end
$$;
