-- Runs and what they wait for. Whatever changes a thread's state first locks its user's row, so there is one order.

create function thread_status(_thread bigint) returns text language sql stable as $$
    select case
        when bool_or(kind = 'handoff') then 'human'
        when exists (select from runs where thread = _thread and status = 'running') then 'running'
        when count(*) > 0 then 'waiting'
        else 'idle'
    end
    from interrupts where thread = _thread and (closed_at is null or queued is not null)
$$;

-- Raise unless this epoch still owns the run, and hold off a takeover until the caller's transaction ends.
-- Returns whether the run has been asked to stop. Under Studio there is no run, and nothing to check.
create function hold_run(_run text, _epoch integer) returns boolean language plpgsql as $$
declare
    _stop boolean;
begin
    if _run is null then
        return false;
    end if;
    -- The thread before its run, in the order of a deletion.
    perform from threads where id = (select thread from runs where id = _run) for key share;
    select stop_requested into _stop from runs where id = _run and epoch = _epoch and status = 'running' for share;
    if not found then
        raise exception 'run % has another owner', _run using errcode = '55000';
    end if;
    return _stop;
end $$;

-- The most private of these memory modes.
create function strictest(_modes text[]) returns text language sql immutable as $$
    select case when 'off' = any(_modes) then 'off' when 'read_only' = any(_modes) then 'read_only' else 'on' end
$$;

-- `Snapshot` in nodes/context.py. The limit only bites while summaries lag far behind.
create function snapshot_of(_turn bigint) returns jsonb language plpgsql stable as $$
begin
    return (
        select jsonb_build_object(
            'turn', turn.id, 'agent', turn.agent, 'memory', turn.memory,
            'summary', s.summary, 'plan', t.plan, 'claims', t.claims,
            'stale_words', t.stale_words, 'past_values', past_values(u.id),
            'memory_version', u.memory_version, 'timezone', u.timezone, 'lessons', coalesce(u.lessons ->> turn.agent, ''),
            'stored', array(select id from messages where messages.turn = _turn),
            'parked', array(select as_parked(i) from interrupts i
                            where thread = t.id and kind = 'approval' and approver = 'operator'
                              and (closed_at is null or queued is not null or i.turn = _turn) order by seq),
            'after_private', exists (select from turns where thread = t.id and id < _turn and memory <> 'on'
                                                         and status <> 'replaced'),
            'history', (
                select coalesce(jsonb_agg(message order by seq), '[]') from (
                    select seq, details - '{recalled,saw_from}'::text[] || jsonb_build_object(
                               'id', id, 'seq', seq, 'role', role, 'content', content, 'at', at)
                           || case when outdated then '{"outdated": true}' else '{}' end::jsonb as message
                    from shown_messages where thread = t.id and seq > coalesce(s.summarized_through, 0)
                    order by seq desc limit 400) recent))
        from turns turn join threads t on t.id = turn.thread join users u on u.id = t.user_id
        left join summaries s on s.thread = t.id where turn.id = _turn);
end $$;

-- Store the messages that open a run, and claim the thread for it. The caller has locked the user.
-- The run answers `_run.turn`, or else the latest turn.
create function begin_run(_thread bigint, _run jsonb, _messages jsonb) returns jsonb language plpgsql as $$
declare
    _turn bigint := _run ->> 'turn';
begin
    perform append_messages(_thread, _run ->> 'id', _messages, _turn);
    perform tell_inbox(_thread, _messages) from interrupts where thread = _thread and approver = 'operator' limit 1;
    if _turn is null then
        _turn := latest_turn(_thread);
    else
        -- The user may have written while this turn waited. Its reply then answers both, and is as private as either.
        update turns set memory = strictest(array(
            select memory from turns where thread = _thread and id >= _turn and status <> 'replaced'))
        where id = _turn;
    end if;
    insert into runs (id, thread, turn, invocation, idempotency_key, request_hash)
    values (_run ->> 'id', _thread, _turn, _run -> 'invocation', _run ->> 'key', _run ->> 'hash');
    return snapshot_of(_turn);
end $$;

-- The usual way into a turn, in one round trip.
create function open_turn(_request jsonb, _run jsonb) returns jsonb language plpgsql as $$
declare
    _admission jsonb := admit(_request);
begin
    if _admission ->> 'status' = 'idle' then
        return _admission || jsonb_build_object('snapshot', begin_run(
            (_admission ->> 'thread')::bigint, _run, jsonb_build_array(_run #> '{invocation,message}')));
    end if;
    return _admission;
end $$;

create function open_interrupt(_thread bigint, _turn bigint, _interrupt jsonb) returns void language plpgsql as $$
declare
    _opened interrupts;
    _args jsonb;
begin
    insert into interrupts (id, thread, turn, kind, approver, event, details, expires_at, claimed_by)
    select i.id, _thread, _turn, i.kind, i.approver, i.event, i.details, i.expires_at, i.claimed_by
    from jsonb_populate_record(null::interrupts, _interrupt) i
    -- The agent may ask for a person in a thread that an operator has taken meanwhile.
    on conflict (thread, kind) where closed_at is null and (kind = 'handoff' or approver = 'user')
    do update set details = excluded.details, turn = excluded.turn
    returning * into _opened;
    _args := jsonb_build_object('interrupt', _opened.id);
    perform defer_job('expire_interrupt', _args, null, _opened.expires_at - now(), _thread);
    if _opened.approver = 'operator' and _opened.claimed_by is null then
        perform defer_job('announce_interrupt', _args, null, null, _thread);
    end if;
end $$;

-- What every run leaves behind, whether or not it ran the graph: `Commit` in runtime/commit.py.
-- Returns the user's memory version before and after.
create function store_work(_user text, _thread bigint, _turn bigint, _run text, _commit jsonb) returns bigint[]
language plpgsql as $$
declare
    _versions bigint[];
begin
    perform append_messages(_thread, _run, _commit -> 'messages', _turn);
    perform tell_inbox(_thread, _commit -> 'messages') from interrupts
    where thread = _thread and approver = 'operator' limit 1;
    if _commit ? 'refused' then
        update messages set details = details || '{"refused": true}'
        where thread = _thread and _commit -> 'refused' ? id;
        update turns set status = 'refused' where id in (
            select turn from messages where turn = _turn and role = 'user' and details ? 'refused');
    end if;
    update threads set updated_at = now(), plan = coalesce(_commit -> 'plan', plan),
                       agent = coalesce(_commit ->> 'transfer_to', agent),
                       unprompted = unprompted and not user_has_written(id)
    where id = _thread;
    if _commit ? 'remembered' then
        _versions := remember_turn(_user, _thread, _commit -> 'remembered');
    end if;
    if _commit ? 'checkpoint' then
        perform save_checkpoint(_turn, _commit -> 'checkpoint');
    end if;
    if _commit ? 'releases_checkpoint' then
        perform release_checkpoint(_turn);
    end if;
    if _commit ? 'interrupt' then
        perform open_interrupt(_thread, _turn, _commit -> 'interrupt');
    end if;
    if _commit ? 'ending' and (exists (select from notes where thread = _thread)
                               or exists (select from interrupts where thread = _thread and queued is not null)) then
        perform defer_job('wake_thread', jsonb_build_object('thread', _thread), null, null, _thread);
    end if;
    return _versions;
end $$;

-- Commit one invocation of the graph, whole or not at all. Null if it would go on although a stop was requested.
-- If something in its prompt may have gone meanwhile, it says `overtaken`, and must be called again with `checked`, in
-- a transaction that also has memory catch up.
create function commit_invocation(_user text, _thread bigint, _run text, _epoch integer, _number integer, _commit jsonb)
returns jsonb language plpgsql as $$
declare
    _stop boolean;
    _turn bigint;
    _stored jsonb;
begin
    perform from users where id = _user for no key update;
    select stop_requested, turn into _stop, _turn from runs
    where id = _run and epoch = _epoch and status = 'running' and (invocation ->> 'number')::integer = _number
    for no key update;
    if not found then
        raise exception 'run % has another owner', _run using errcode = '55000';
    end if;
    if _stop and (_commit ? 'next' or _commit #>> '{interrupt,kind}' = 'approval') then
        return null;
    end if;
    if not _commit ? 'checked' and was_overtaken(_turn, _commit -> 'messages') then
        return '{"overtaken": true}';
    end if;
    if not _commit ? 'remembered' then
        -- Its graph has no `memory_write`, so it must not reach an episode either.
        update turns set memory = 'read_only' where id = _turn and memory = 'on';
    end if;
    if _commit ->> 'status' = 'failed' then
        insert into failed_turns values (_thread, _turn) on conflict do nothing;
    end if;
    if _commit ? 'tokens' then
        perform spend_tokens(_user, (_commit ->> 'tokens')::bigint);
    end if;
    if _commit ? 'calls' then
        perform store_calls(project, agent, _commit -> 'calls') from threads where id = _thread;
    end if;
    if _commit ->> 'unanswered' is not null then
        perform note_unanswered(_thread, _commit ->> 'unanswered');
    end if;
    _stored := jsonb_build_object('versions', store_work(_user, _thread, _turn, _run, _commit));
    if _commit -> 'next' ? 'message' then
        -- After a transfer, the other agent answers in a turn of its own.
        perform append_messages(_thread, _run, jsonb_build_array(_commit #> '{next,message}'));
        _turn := latest_turn(_thread);
    end if;
    update runs set status = _commit ->> 'status', turn = _turn, invocation = _commit -> 'next', ending = _commit -> 'ending'
    where id = _run;
    return _stored || case when _commit ? 'next' then jsonb_build_object('snapshot', snapshot_of(_turn)) else '{}' end;
end $$;
