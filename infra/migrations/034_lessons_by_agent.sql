-- What is learned from a user's decisions is kept for each agent, by its name.
alter table users alter column lessons drop default;
alter table users
    alter column lessons type jsonb
        using case when lessons = '' then '{}' else jsonb_build_object('default', lessons) end,
    alter column lessons set default '{}';
