#!/bin/sh
# Manages the database that PGDATABASE names. Each command is safe to repeat.
set -eu
: "${PGDATABASE:?must name the database of this preview}"
cd "$(dirname "$0")"

sql() { psql --no-psqlrc --no-password --quiet --set ON_ERROR_STOP=1 "$@"; }

case "${1:-}" in
setup)
	sql --dbname postgres --set name="$PGDATABASE" <<-'SQL'
		SELECT format('CREATE DATABASE %I', :'name')
		WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'name') \gexec
	SQL
	;;
migrate)
	sql --command 'CREATE TABLE IF NOT EXISTS migrations (file text PRIMARY KEY)'
	for file in migrations/*.sql; do
		[ -e "$file" ] || continue
		# One transaction holds a file and its record, so a failure leaves neither.
		sql --single-transaction --set file="$file" --file - <<-'SQL'
			SELECT NOT EXISTS (SELECT FROM migrations WHERE file = :'file') AS pending \gset
			\if :pending
			\echo Applying :file
			\include :file
			INSERT INTO migrations VALUES (:'file');
			\endif
		SQL
	done
	;;
teardown)
	sql --dbname postgres --set name="$PGDATABASE" <<-'SQL'
		DROP DATABASE IF EXISTS :"name" WITH (FORCE);
	SQL
	;;
*)
	echo "usage: db.sh setup|migrate|teardown" >&2
	exit 2
	;;
esac
