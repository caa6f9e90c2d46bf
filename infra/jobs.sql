-- A thread's jobs wait in queues that only the nodes with its project and its agent work on.
create function job_queue(_kind text, _project text, _agent text) returns text language sql immutable as $$
    select _kind || coalesce(':' || left(md5(_project || ':' || _agent), 16), '')
$$;

-- Queue a Procrastinate job inside the caller's transaction. Jobs with the same lock run one by one, in order.
create function defer_job(
    _task text, _args jsonb, _lock text default null, _delay interval default null, _thread bigint default null)
returns void language plpgsql as $$
declare
    -- Somebody is waiting for these, so they have a worker of their own and never queue behind an import.
    _kind text := case when _task in ('expire_interrupt', 'announce_interrupt', 'wake_thread') then 'urgent' else 'default' end;
begin
    perform procrastinate_defer_jobs_v1(array[row(
        coalesce((select job_queue(_kind, project, agent) from threads where id = _thread), _kind),
        _task, 0, _lock, null, _args, now() + _delay)::procrastinate_job_to_defer_v1]);
end $$;
