-- Runs once, at the server's first start: makes the login that owns the database.
\getenv password DBCLUSTER_PASSWORD
CREATE ROLE dbcluster LOGIN CREATEROLE PASSWORD :'password';
CREATE DATABASE dbcluster OWNER dbcluster;
