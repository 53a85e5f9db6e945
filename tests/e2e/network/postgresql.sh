# shellcheck shell=bash
pg_ctl() {
    setpriv --reuid postgres --regid postgres --clear-groups /usr/lib/postgresql/*/bin/pg_ctl --silent -D /tmp/data "$@"
}
pg_ctl init -o "--no-sync --auth=trust --locale=C"
printf 'host all all %s trust\n' 192.0.2.1/32 2001:db8::1/128 >>/tmp/data/pg_hba.conf
pg_ctl start -o "-h '*' -k /tmp"
