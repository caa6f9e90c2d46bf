-- Anonymous visitors and their limits. A function that refuses returns `{"over", "limit", "scope"}`, and else null.

create function is_visitor(_user text) returns boolean language sql immutable as $$
    select starts_with(_user, 'visitor~')
$$;

-- The name under which the use of all visitors together is counted.
create function all_visitors() returns text language sql immutable as $$ select 'visitor~' $$;

-- The same for those who got their tokens from one network. It is read from the id, so an erasure cannot shake it off.
create function visitor_network(_user text) returns text language sql immutable as $$
    select 'visitor~network ' || right(_user, 8)
$$;

-- `_scope` is 'each', 'network' or 'all'.
create function visitor_limit(_scope text, _name text) returns bigint language sql stable as $$
    select (visitor_limits -> _scope ->> _name)::bigint from installation
$$;

create function visitors_expire_before() returns timestamptz language sql stable as $$
    select now() - make_interval(days => (visitor_limits ->> 'days')::integer) from installation
$$;

create function visitor_exists(_user text) returns boolean language sql stable as $$
    select exists (select from visitors where user_id = _user and active_at > visitors_expire_before())
$$;

-- The refusal, if the use of one visitor, of their network or of all together is past its limit.
create function past_limit(_name text, _each bigint, _network bigint, _all bigint) returns jsonb language sql stable as $$
    select jsonb_build_object('over', 'visitors', 'limit', _name, 'scope', scope)
    from (values (1, 'each', _each), (2, 'network', _network), (3, 'all', _all)) use(place, scope, used)
    where used > visitor_limit(scope, _name) order by place limit 1
$$;

-- A limit's name ends with its period, as in `runs_per_day`.
create function add_count(_who text, _name text, _amount bigint) returns bigint language sql as $$
    insert into visitor_counts as c
    values (user_hash(_who), _name, date_trunc(split_part(_name, '_per_', 2), now(), 'UTC'), _amount)
    on conflict (who, name) do update
    set since = greatest(c.since, excluded.since),
        used = excluded.used + case when c.since >= excluded.since then c.used else 0 end
    returning used
$$;

-- What is refused is not counted, so a visitor who keeps trying takes nothing from the others.
create function use_limit(_who text, _name text, _amount bigint default 1) returns jsonb language plpgsql as $$
declare
    _refusal jsonb := past_limit(_name, add_count(_who, _name, _amount),
                                 add_count(visitor_network(_who), _name, _amount),
                                 add_count(all_visitors(), _name, _amount));
begin
    if _refusal is not null then
        perform add_count(who, _name, -_amount) from unnest(array[_who, visitor_network(_who), all_visitors()]) who;
    end if;
    return _refusal;
end $$;

create function new_visitor(_user text, _network text) returns jsonb language plpgsql as $$
declare
    _refusal jsonb := use_limit(_network, 'new_per_hour');
begin
    if _refusal is null then
        with made as (insert into users (id) values (_user) returning id) insert into visitors select id from made;
    end if;
    return _refusal;
end $$;

-- Users are made wherever they first store something. A request that was under way when its visitor was merged or
-- erased would so bring them back, with data that nothing expires.
create function refuse_former_visitor() returns trigger language plpgsql as $$
begin
    if not exists (select from visitors where user_id = new.id) then
        raise exception 'no such visitor' using errcode = '28000';
    end if;
    return null;
end $$;

create trigger refuse_former_visitor after insert on users for each row
when (starts_with(new.id, 'visitor~')) execute function refuse_former_visitor();

-- Count one request, which may store up to `_bytes`.
create function visit(_user text, _bytes bigint) returns jsonb language plpgsql as $$
declare
    _refusal jsonb;
begin
    -- A count is not worth a wait for the disk, least of all while every other visitor waits for its row.
    set local synchronous_commit = off;
    if not visitor_exists(_user) then
        return '{"over": "gone"}';
    end if;
    if _bytes > 0 then
        update visitors set active_at = now() where user_id = _user;
    end if;
    _refusal := use_limit(_user, 'requests_per_minute');
    return case when _refusal is null and _bytes > 0 then use_limit(_user, 'bytes_per_day', _bytes) else _refusal end;
end $$;

-- For one more run or stream of `_user`'s. `_holders` has the visitor of each that exists.
create function past_limit_at_once(_name text, _user text, _holders text[]) returns jsonb language sql stable as $$
    select past_limit(_name, count(*) filter (where holder = _user),
                      count(*) filter (where visitor_network(holder) = visitor_network(_user)), count(*))
    from unnest(array_append(_holders, _user)) holder
$$;

-- A visitor's part of `admit`. `_counted` says that this request has been here before.
create function admit_visitor(_user text, _thread bigint, _counted boolean) returns jsonb language plpgsql as $$
declare
    _refusal jsonb;
begin
    -- One at a time from here to the commit, or two nodes could both take the last place.
    perform pg_advisory_xact_lock(hashtext('runs_at_once'));
    -- What a visitor writes to an operator calls no model.
    if thread_status(_thread) <> 'human' then
        select coalesce(past_token_limit(_user), past_limit_at_once('runs_at_once', _user, array_agg(user_id)))
        into _refusal from runs r join threads t on t.id = r.thread
        where r.status = 'running' and is_visitor(user_id) and t.id is distinct from _thread;
    end if;
    if _refusal is not null or _counted then
        return _refusal;
    end if;
    return coalesce(use_limit(_user, 'runs_per_minute'), use_limit(_user, 'runs_per_day'));
end $$;

create function past_token_limit(_user text) returns jsonb language sql stable as $$
    select past_limit('tokens_per_day', tokens_today(_user) + 1, tokens_today(visitor_network(_user)) + 1,
                      tokens_today(all_visitors()) + 1)
$$;

create function hold_stream(_user text, _id uuid, _for interval) returns jsonb language plpgsql as $$
declare
    _refusal jsonb;
begin
    set local synchronous_commit = off;
    perform from visitors where user_id = _user for key share;
    if not found then
        return '{"over": "gone"}';
    end if;
    perform pg_advisory_xact_lock(hashtext('streams'));
    select past_limit_at_once('streams', _user, array_agg(user_id)) into _refusal
    from visitor_streams where held_until > now();
    if _refusal is null then
        insert into visitor_streams values (_id, _user, now() + _for);
    end if;
    return _refusal;
end $$;
