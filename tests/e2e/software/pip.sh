# shellcheck shell=bash
info=greet-1.dist-info
mkdir $info
printf 'import sys\ndef main(): print("greetings from", sys.prefix)\n' >greet.py
printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1\n' >$info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
printf '[console_scripts]\ngreet = greet:main\n' >$info/entry_points.txt
touch $info/RECORD
python3 -m zipfile -c greet-1-py3-none-any.whl greet.py $info
rm -r greet.py $info

python3 -m venv venv
venv/bin/pip install --no-index --disable-pip-version-check greet-1-py3-none-any.whl >&2
venv/bin/greet
