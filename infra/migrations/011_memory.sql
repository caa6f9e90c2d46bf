-- A thread's summary and the bookkeeping of its job move to a table of memory's own.

-- A thread gets its row when its first turns leave the window.
create table summaries (
    thread bigint primary key references threads on delete cascade,
    -- What has left the window, and the `seq` of the last message that it covers.
    summary jsonb,
    summarized_through bigint not null default 0,
    -- The `seq` that the summary should reach, and the one that the summariser has read to. The latter falls behind
    -- `summarized_through` only while a summary is rebuilt.
    summary_due bigint not null default 0,
    summary_read bigint not null default 0,
    summary_queued boolean not null default false
);

insert into summaries
select id, summary, summarized_through, summary_due, summary_read, summary_queued from threads
where summary is not null or summary_due > 0;

alter table threads
    drop column summary, drop column summarized_through, drop column summary_due, drop column summary_read,
    drop column summary_queued;
