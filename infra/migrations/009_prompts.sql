-- A paused turn must see the lessons that it began with, and text that a content filter refused must be marked.

-- The user's lessons from the actions before `_before`, or from all of them.
drop function rejected_thrice;
create function rejected_thrice(_user text, _tool text, _before bigint default null) returns boolean
language sql stable as $$
    select count(*) filter (where decision = 'reject') = 3 from (
        -- Silence is no verdict: an expiry neither counts nor breaks the row.
        select decision from actions
        where user_id = _user and tool = _tool and lesson is not null and decided_by <> 'expiry'
          and seq < coalesce(_before, 1::bigint << 62)
        order by seq desc limit 3) latest
$$;

create function lessons_of(_user text, _before bigint default null) returns text language sql stable as $$
    with lessons as not materialized (
        select * from actions where user_id = _user and lesson is not null and seq < coalesce(_before, 1::bigint << 62)
    ), decided as (
        select tool, rejected_thrice(_user, tool, _before) as unwanted, row_number() over (order by max(seq) desc) as age
        from lessons group by tool)
    select coalesce(E'Oldest first. Let them shape what you propose; they approve nothing now.\n'
        || string_agg('- ' || tool || ': ' || (
            select string_agg(lesson, '; ' order by seq) from (
                select seq, lesson from lessons where tool = decided.tool order by seq desc limit 3) latest)
        || case when unwanted then '. Rejected three times in a row: do not propose or call ' || tool
            || ' again unless the user explicitly asks for it.' else '.' end, E'\n' order by tool), '')
    from decided where age <= 5 or unwanted
$$;

create or replace function refresh_lessons(_user text) returns void language plpgsql as $$
begin
    -- Locked first, so that the next statement sees what another thread's decision has just committed.
    perform from users where id = _user for no key update;
    update users set lessons = lessons_of(_user) where id = _user;
end $$;

create or replace function store_work(_user text, _thread bigint, _run text, _commit jsonb) returns bigint[]
language plpgsql as $$
declare
    _versions bigint[];
begin
    perform append_messages(_thread, _run, _commit -> 'messages');
    if _commit ? 'refused' then
        update messages set details = details || '{"refused": true}', extraction = 'skipped'
        where thread = _thread and id in (select jsonb_array_elements_text(_commit -> 'refused'));
    end if;
    update threads set updated_at = now(), plan = coalesce(_commit -> 'plan', plan) where id = _thread;
    if _commit ? 'memories' then
        _versions := store_memories(_user, _thread, _commit -> 'memories');
        perform queue_extraction(_user);
    end if;
    if _commit ? 'summarize_through' then
        perform queue_summary(_thread, (_commit ->> 'summarize_through')::bigint);
    end if;
    if _commit ? 'interrupt' then
        perform open_interrupt(_thread, _commit -> 'interrupt');
    elsif _commit ? 'ending' and exists (select from notes where thread = _thread) then
        perform defer_job('wake_thread', jsonb_build_object('thread', _thread));
    end if;
    return _versions;
end $$;
