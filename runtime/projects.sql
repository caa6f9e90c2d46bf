-- Give a project's threads, jobs and documents to another or, with null, to whichever comes first.
create function move_project(_old text, _new text) returns void language sql as $$
    update procrastinate_jobs set queue_name = job_queue(kind, _new, agent)
    from (select distinct agent from threads where project = _old) agents, unnest('{default,urgent}'::text[]) kind
    where queue_name = job_queue(kind, _old, agent);
    update threads set project = _new where project = _old;
    update documents set project = _new where project = _old;
$$;
