-- The ledger of writes, and what is drawn from it: lessons for the prompt, and the audit trail of erased threads.

-- Enter a call in the ledger, unless it is there already. With `_refusal` it is closed at once and never starts.
-- `fresh` tells the caller that it may run the tool; otherwise the row says what became of the call.
create function begin_action(_run text, _epoch integer, _action jsonb, _refusal jsonb, out fresh boolean, out entry jsonb)
language plpgsql as $$
declare
    _stop boolean := hold_run(_run, _epoch);
    _new actions := jsonb_populate_record(null::actions, _action);
    _row actions;
begin
    -- A person's decision is there already. The update changes nothing: it locks and returns that row.
    insert into actions (thread, message_id, position, user_id, agent, tool, proposed_args, decision, decided_by)
    values (_new.thread, _new.message_id, _new.position, _new.user_id, _new.agent, _new.tool, _new.proposed_args,
            _new.decision, _new.decided_by)
    on conflict (thread, message_id, position) do update set tool = actions.tool
    returning * into _row;

    fresh := false;
    if _row.started_at is null and _row.status is null then
        if _refusal is null and (_stop or _row.decision in ('reject', 'deny')) then
            _refusal := jsonb_build_object('status', 'rejected', 'result',
                case when _stop then 'Not executed: the run was stopped first.' else 'Not executed: it was rejected.' end);
        end if;
        if _refusal is not null then
            update actions set status = _refusal ->> 'status', result = _refusal ->> 'result'
            where seq = _row.seq returning * into _row;
        else
            fresh := true;
            update actions set started_at = now(), args = _new.args, fingerprint = _new.fingerprint,
                               agent = _new.agent, job = _new.job, claims = _new.claims, context = _new.context
            where seq = _row.seq returning * into _row;
            if _new.job is not null then
                perform defer_job('run_background_tool', jsonb_build_object('action', _row.seq), null, null, _row.thread);
            end if;
        end if;
    end if;
    entry := to_jsonb(_row) || jsonb_build_object('stop_requested', _stop);
end $$;

create function rejected_thrice(_user text, _agent text, _tool text, _before bigint default null) returns boolean
language sql stable as $$
    select count(*) filter (where decision = 'reject') = 3 from (
        -- Silence is no verdict: an expiry neither counts nor breaks the row.
        select decision from actions
        where user_id = _user and agent = _agent and tool = _tool and lesson is not null and decided_by <> 'expiry'
          and seq < coalesce(_before, 1::bigint << 62)
        order by seq desc limit 3) latest
$$;

-- An agent's lessons from the user's actions before `_before`, or from all of them. Another agent's tools are not its own.
create function lessons_of(_user text, _agent text, _before bigint default null) returns text language sql stable as $$
    with lessons as not materialized (
        select * from actions
        where user_id = _user and agent = _agent and lesson is not null and seq < coalesce(_before, 1::bigint << 62)
    ), decided as (
        select tool, rejected_thrice(_user, _agent, tool, _before) as unwanted,
               row_number() over (order by max(seq) desc) as age
        from lessons group by tool)
    select coalesce(E'Oldest first. Let them shape what you propose; they approve nothing now.\n'
        || string_agg('- ' || tool || ': ' || (
            select string_agg(lesson, '; ' order by seq) from (
                select seq, lesson from lessons where tool = decided.tool order by seq desc limit 3) latest)
        || case when unwanted then '. Rejected three times in a row: do not propose or call ' || tool
            || ' again unless the user explicitly asks for it.' else '.' end, E'\n' order by tool), '')
    from decided where age <= 5 or unwanted
$$;

-- The last three decisions on each of the five tools that were decided last, and the tools that keep being rejected.
create function refresh_lessons(_user text) returns void language plpgsql as $$
begin
    -- Locked first, so that the next statement sees what another thread's decision has just committed.
    perform from users where id = _user for no key update;
    update users set lessons = (
        select coalesce(jsonb_object_agg(agent, lessons_of(_user, agent)), '{}')
        from (select distinct agent from actions where user_id = _user and lesson is not null) agents)
    where id = _user;
end $$;

-- A lesson goes with its thread, and with its message when that is replaced or forgotten whole.
create function drop_lessons(_user text, _thread bigint, _messages text[]) returns void language plpgsql as $$
begin
    update actions set lesson = null where thread = _thread and message_id = any(_messages) and lesson is not null;
    if found then
        perform refresh_lessons(_user);
    end if;
end $$;

create function drop_deleted_lessons() returns trigger language plpgsql as $$
begin
    perform refresh_lessons(user_id) from (select distinct user_id from deleted where lesson is not null) affected;
    return null;
end $$;

create trigger drop_deleted_lessons after delete on actions referencing old table as deleted
for each statement execute function drop_deleted_lessons();

create function keep_erased_actions() returns trigger language plpgsql as $$
begin
    insert into erased_actions
    select seq, (select id from users where id = d.user_id), tool, decision, decided_by, decided_at, started_at,
           finished_at, coalesce(status, case when started_at is null then 'rejected' else 'unknown' end)
    from deleted d;
    return null;
end $$;

create trigger keep_erased_actions after delete on actions referencing old table as deleted
for each statement execute function keep_erased_actions();
