-- Returns a memory limit such as '256MB' in bytes, or refuses it.
create or replace function runner.checked_memory(name text, given text) returns bigint
language plpgsql stable strict as $$
declare
  bytes constant bigint := case when given ~* '^[0-9]{1,9}([.][0-9]+)? ?[kmg]b$' then pg_size_bytes(given) end;
begin
  if (bytes between 64 * 2 ^ 20 and 2 ^ 50) is not true then
    perform runner.refuse(name, 'a size of at least 64MB, such as ''256MB'' or ''2GB''', given);
  end if;
  return bytes;
end
$$;
