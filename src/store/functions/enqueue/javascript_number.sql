-- The value that JavaScript prints for the double nearest to `number`, which is beyond 2^53. Null if it overflows.
--
-- Postgres and JavaScript both print the shortest digits that give the same double back. They differ only where those
-- lie exactly halfway between two doubles, which Postgres avoids: it prints 1e23 as 9.999999999999999e22. So the two
-- neighbours with one digit fewer are tried as well.
create or replace function runner.javascript_number(number numeric) returns numeric
language plpgsql immutable
set extra_float_digits = 1
as $$
declare
  largest constant numeric := 1.7976931348623157e308;
  nearest double precision;
  printed numeric;
  unit numeric;
  shorter numeric;
begin
  if abs(number) > largest then
    return null;
  end if;
  nearest := abs(number);
  printed := nearest::text::numeric;
  unit := '1e' || length(substring(printed::text from '[1-9]0*$'));
  foreach shorter in array array[printed - mod(printed, unit), printed - mod(printed, unit) + unit] loop
    if least(shorter, largest)::double precision = nearest and shorter <= largest then
      return sign(number) * shorter;
    end if;
  end loop;
  return sign(number) * printed;
end
$$;
