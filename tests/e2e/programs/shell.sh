# shellcheck shell=bash
seq 20000 | sort -r | uniq | awk '{ sum += $1 } END { print NR, sum }'
yes | head -n 3 | paste -sd,
echo "${PIPESTATUS[*]}"
diff <(seq 3) <(seq 2 4) || echo "differ: $?"
tr '[:lower:]' '[:upper:]' <<<"here string"
find /usr/include/linux -name 'if_*.h' -print0 | sort -z | xargs -0 cat | sha256sum

mkdir -p tree/a/b
seq 1000 >tree/a/numbers
ln tree/a/numbers tree/hard
ln -s a/numbers tree/soft
chmod 640 tree/hard
touch -d @1000000000 tree/hard
cp -a tree copy
mv copy/a copy/moved
find copy ! -type d -printf '%p %y %m %n %s %l\n' | sort
stat -c %Y copy/hard
dd if=tree/soft bs=7 skip=3 count=2 status=none | od -c
rm -r tree copy
ls -A
touch /usr/new || echo "refused: $?"

sleep 30 &
kill $!
wait $! || echo "killed: $?"
timeout 0.1 sleep 30 || echo "timed out: $?"
printf '#!/bin/cat\nread by its interpreter\n' >script
chmod +x script
./script
