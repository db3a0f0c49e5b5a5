-- Makes the login that the dashboard reads as, or changes its password.
\getenv password DBCLUSTER_READER_PASSWORD
SELECT :'password' = '' AS unset, to_regrole('superset') IS NULL AS absent \gset
\if :unset
    DO 'BEGIN RAISE ''set DBCLUSTER_READER_PASSWORD in .env to a password for superset, the login that the dashboard reads as''; END';
\elif :absent
    CREATE ROLE superset LOGIN IN ROLE dbcluster_reader;
\endif
ALTER ROLE superset PASSWORD :'password';
