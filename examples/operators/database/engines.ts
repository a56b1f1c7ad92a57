/** An engine's `functions` are the POSIX sh functions that `startScript` and `readyScript` call. */
interface Engine {
  image: string;
  port: number;
  functions: string;
}

const postgresql: Engine = {
  image: "postgres:18.6",
  port: 5432,
  functions: `
export PGUSER=postgres PGPASSWORD="$PASSWORD" PGCONNECT_TIMEOUT=2
# Any run without these would discard the log that replicas have yet to fetch.
WAL="-c max_wal_senders=20 -c max_wal_size=256MB -c wal_keep_size=256MB"

primary_answers() { psql -h "$PRIMARY" -c SELECT >/dev/null; }

count_streams() {
  psql -h /tmp -Atc "SELECT count(*) FROM pg_stat_wal_receiver WHERE status = 'streaming'"
}

create_data() {
  initdb -D "$1" -U postgres --encoding=UTF8 --no-locale --auth=reject
  printf '%s\\n' 'local all all trust' 'host all all all scram-sha-256' 'host replication all all scram-sha-256' \\
    >"$1/pg_hba.conf"
}

copy_data() {
  pg_basebackup -h "$PRIMARY" -D "$1" --checkpoint=fast
  touch "$1/standby.signal"
}

serve() {
  exec postgres -D "$DATA" -h '*' -k /tmp $WAL "$@"
}

run_primary() {
  echo "ALTER ROLE postgres PASSWORD '$PASSWORD'" | postgres --single -D "$DATA" $WAL -c exit_on_error=on postgres
  serve
}

run_replica() { serve -c primary_conninfo="host=$PRIMARY" -c wal_receiver_timeout=10s; }
`,
};

const mysql: Engine = {
  image: "mysql:9.6.0",
  port: 3306,
  functions: `
OPTIONS="--no-defaults --skip-name-resolve --mysqlx=OFF --secure-file-priv=NULL --pid-file=/tmp/mysqld.pid"
CLONE=--plugin-load-add=mysql_clone.so

sql() { mysql --no-defaults --user=root --connect-timeout=2 --skip-column-names "$@"; }

primary_answers() { MYSQL_PWD="$PASSWORD" sql -h "$PRIMARY" -e 'DO 0'; }

count_streams() {
  sql -S /tmp/mysql.sock performance_schema -e "SELECT count(*)
    FROM replication_connection_status receiver, replication_applier_status applier
    WHERE receiver.service_state = 'ON' AND applier.service_state = 'ON'"
}

sql_once_up() {
  until sql -S "$1" -e 'DO 0' 2>/dev/null; do sleep 1; done
  sql -S "$1"
}

create_data() { mysqld $OPTIONS --datadir="$1" --initialize-insecure; }

# Only a running server can clone another, so this starts an empty one.
copy_data() {
  create_data "$WORK/empty"
  mysqld $OPTIONS $CLONE --datadir="$WORK/empty" --socket=/tmp/empty.sock --skip-networking &
  sql_once_up /tmp/empty.sock <<SQL
SET GLOBAL clone_valid_donor_list = '$PRIMARY:3306';
CLONE INSTANCE FROM root@'$PRIMARY':3306 IDENTIFIED BY '$PASSWORD' DATA DIRECTORY = '$1';
SHUTDOWN;
SQL
  wait
}

serve() {
  exec mysqld $OPTIONS $CLONE --datadir="$DATA" --socket=/tmp/mysql.sock --server-id=$((ORDINAL + 1)) \\
    --gtid-mode=ON --enforce-gtid-consistency=ON "$@"
}

run_primary() {
  cat >/tmp/start.sql <<SQL
CREATE USER IF NOT EXISTS root@'%';
ALTER USER root@'%' IDENTIFIED BY '$PASSWORD';
GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;
SQL
  serve --init-file=/tmp/start.sql
}

run_replica() {
  sql_once_up /tmp/mysql.sock <<SQL &
CHANGE REPLICATION SOURCE TO SOURCE_HOST = '$PRIMARY', SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1,
  SOURCE_CONNECT_RETRY = 2, SOURCE_RETRY_COUNT = 0, SOURCE_HEARTBEAT_PERIOD = 2;
START REPLICA USER = 'root' PASSWORD = '$PASSWORD';
SQL
  serve --super-read-only --skip-replica-start --relay-log=relay --relay-log-recovery --replica-net-timeout=10
}
`,
};

export const engines = { postgresql, mysql };

const SETTINGS = `set -eu
ORDINAL=\${POD##*-} DATA=/data/current WORK=/data/unfinished`;

/** Needs POD, PRIMARY and PASSWORD. The primary sets the password at each start, and replication copies it. */
export const startScript = ({ functions }: Engine) => `${SETTINGS}
${functions}
# Process 1 ignores the signals that it has no handler for.
trap 'exit 1' INT TERM

# The data gets its name only when it is whole, so a first start that is interrupted begins anew.
if [ ! -d "$DATA" ]; then
  rm -rf "$WORK"
  mkdir "$WORK"
  if [ "$ORDINAL" = 0 ]; then
    create_data "$WORK/data"
  else
    until primary_answers; do sleep 1; done
    copy_data "$WORK/data"
  fi
  sync -f "$WORK"
  mv "$WORK/data" "$DATA"
fi
rm -rf "$WORK"
chmod 700 "$DATA"
if [ "$ORDINAL" = 0 ]; then run_primary; else run_replica; fi
`;

/**
 * A pod is ready if its server answers. A replica must also be replicating, unless the primary is unreachable. Without
 * that exception, reads would stop when the primary is down, and the rollout of a new password would stall, because it
 * reaches the primary last.
 */
export const readyScript = ({ functions }: Engine) => `${SETTINGS}
${functions}
streams=$(count_streams)
[ "$ORDINAL" = 0 ] || [ "$streams" = 1 ] || ! primary_answers
`;
