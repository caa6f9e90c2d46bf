-- Fingerprints of the rules' `when` tables that the call did not meet. It counts toward no total of such a rule.
alter table tallies add column unmet text[] not null default '{}';
