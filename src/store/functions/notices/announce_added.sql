-- Announces a lane to which a producer has added jobs, and returns the notice.
--
-- Transactions that have sent NOTIFY commit one at a time, on one lock for the whole server, which would hold up an
-- application that adds jobs from many connections. So a producer that finds another at work says that it is crowded.
-- A worker that hears this often begins to relay: producers then only leave their notices, for relay_notices to send.
create or replace function runner.announce_added(notice text) returns text
language plpgsql volatile as $$
declare
  crowded constant boolean :=
    not pg_try_advisory_xact_lock(hashtext('pg-runner producers'), 'runner.left_notices'::regclass::oid::integer);
begin
  if pg_sequence_last_value('runner.relayed_until') > runner.to_micros(runner.clock_timestamp()) then
    insert into runner.left_notices (crowded, notice) values (crowded, notice);
  else
    if crowded then
      perform runner.announce('{"crowded": true}');
    end if;
    notice := runner.announce(notice);
  end if;
  return notice;
end
$$;
