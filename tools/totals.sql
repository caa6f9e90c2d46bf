-- What counts toward a policy's totals: see totals.py.

-- Enter a call, unless it is there already, and return its place in the user's line.
create function tally_call(_user_hash bytea, _tool text, _call text, _amounts jsonb, _unmet text[], _seconds float8)
returns bigint language plpgsql as $$
begin
    -- One at a time until the commit, so that whoever has a place can see all the earlier ones.
    perform pg_advisory_xact_lock(hashtextextended(encode(_user_hash, 'hex') || _tool, 0));
    insert into tallies (user_hash, tool, call, amounts, unmet, expires_at)
    values (_user_hash, _tool, _call, _amounts, _unmet, now() + make_interval(secs => _seconds))
    on conflict (call) do nothing;
    return (select seq from tallies where call = _call);
end $$;

-- A call that was refused or has failed gives its share back. One whose outcome is unknown keeps it.
create function untally_call() returns trigger language plpgsql as $$
begin
    delete from tallies where call = new.thread || ' ' || new.message_id || '-' || new.position;
    return null;
end $$;

create trigger untally_call after update of status on actions for each row when (new.status in ('error', 'rejected'))
execute function untally_call();
