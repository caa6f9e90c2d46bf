-- Whether a user's request may start a run.

create function user_hash(_user text) returns bytea language sql immutable as $$
    select sha256(convert_to(_user, 'UTF8'))
$$;

-- A visitor's tokens also count for their network and for all visitors. Rows are pruned by `minute`, so it must not
-- grow old.
create function spend_tokens(_user text, _tokens bigint) returns void language sql as $$
    insert into allowances as a
    select user_hash(who), now(), 0, (now() at time zone 'UTC')::date, _tokens
    from (select _user union all
          select unnest(array[visitor_network(_user), all_visitors()]) where is_visitor(_user)) charged(who)
    on conflict (user_hash) do update
    set minute = case when a.minute < now() - interval '1 day' then now() else a.minute end,
        day = excluded.day, tokens = excluded.tokens + case when a.day = excluded.day then a.tokens else 0 end
$$;

create function tokens_today(_user text) returns bigint language sql stable as $$
    select coalesce((select tokens from allowances
                     where user_hash = user_hash(_user) and day = (now() at time zone 'UTC')::date), 0)
$$;

-- Whether no more model calls may be made for this user today.
create function over_budget(_user text) returns boolean language sql stable as $$
    select coalesce(tokens_today(_user) >= daily_token_budget, false)
           or is_visitor(_user) and past_token_limit(_user) is not null
    from installation
$$;

-- Lock the user, and say whether their request may go on: `Admission` in runtime/admission.py.
create function admit(_request jsonb) returns jsonb language plpgsql as $$
declare
    _user text := _request ->> 'user';
    _used allowances;
    _thread bigint;
    _agent text;
    _project text;
    _status text;
    _earlier runs;
    _refusal jsonb;
begin
    -- The row is locked even where nothing is written.
    insert into users as u (id, timezone) values (_user, _request ->> 'timezone')
    on conflict (id) do update set timezone = excluded.timezone
    where excluded.timezone is not null and excluded.timezone is distinct from u.timezone;

    insert into allowances as a (user_hash, minute, runs)
    values (user_hash(_user), date_trunc('minute', now()), (_request ->> 'per_minute' is not null)::integer)
    on conflict (user_hash) do update
    set minute = excluded.minute, runs = excluded.runs + case when a.minute = excluded.minute then a.runs else 0 end
    returning * into _used;

    select id, agent, project into _thread, _agent, _project from threads where user_id = _user and name = _request ->> 'thread';
    if _request ->> 'key' is not null then
        select * into _earlier from runs where thread = _thread and idempotency_key = _request ->> 'key';
        if found then
            return jsonb_build_object('thread', _thread, 'repeats', _earlier.id, 'hash', _earlier.request_hash);
        end if;
    end if;
    if _used.runs > (_request ->> 'per_minute')::integer then
        return '{"over": "rate"}';
    end if;
    if _used.day = (now() at time zone 'UTC')::date and _used.tokens >= (_request ->> 'budget')::bigint then
        return '{"over": "budget"}';
    end if;
    if is_visitor(_user) then
        _refusal := admit_visitor(_user, _thread, _request ->> 'per_minute' is null);
        if _refusal is not null then
            return _refusal;
        end if;
    end if;
    if _thread is null and _request ->> 'title' is not null then
        _agent := coalesce(_request ->> 'agent', 'default');
    end if;
    if not _request -> 'allowed' ? _agent then
        return jsonb_build_object('over', 'agent', 'agent', _agent);
    end if;
    if _thread is null and _agent is not null then
        insert into threads (user_id, name, title, agent, project, claims)
        values (_user, _request ->> 'thread', _request ->> 'title', _agent, _request ->> 'project',
                coalesce(_request -> 'claims', '{}'))
        returning id into _thread;
    end if;
    _status := thread_status(_thread);
    if _status <> 'idle' and _project <> _request ->> 'project' then
        return '{"over": "project"}';
    end if;
    if _status <> 'running' and _request ? 'claims' then
        update threads set claims = _request -> 'claims', project = _request ->> 'project'
        where id = _thread and (claims, project) is distinct from (_request -> 'claims', _request ->> 'project');
    end if;
    return jsonb_build_object('thread', _thread, 'agent', _agent, 'status', _status);
end $$;
