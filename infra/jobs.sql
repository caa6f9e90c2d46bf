-- Queue a Procrastinate job inside the caller's transaction. Jobs with the same lock run one by one, in order.
-- A job for `_thread` goes to a queue that only nodes with that thread's project and agent work on.
create function defer_job(
    _task text, _args jsonb, _lock text default null, _delay interval default null, _thread bigint default null)
returns void language plpgsql as $$
begin
    -- Somebody is waiting for these, so they have a worker of their own and never queue behind an import.
    perform procrastinate_defer_jobs_v1(array[row(
        case when _task in ('expire_interrupt', 'announce_interrupt', 'wake_thread') then 'urgent' else 'default' end
            || coalesce((select ':' || project || ':' || agent from threads where id = _thread), ''),
        _task, 0, _lock, null, _args, now() + _delay)::procrastinate_job_to_defer_v1]);
end $$;
