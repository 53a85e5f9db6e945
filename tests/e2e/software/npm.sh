# shellcheck shell=bash
mkdir package project
cat >package/package.json <<'END'
{"name": "greet", "version": "1.0.0", "bin": "greet.js", "scripts": {"postinstall": "printf built >state"}}
END
cat >package/greet.js <<'END'
#!/usr/bin/env node
console.log('greetings, ' + require('fs').readFileSync(__dirname + '/state'));
END
tar -czf greet.tgz package

echo '{}' >project/package.json
npm install --prefix project --offline --no-audit --no-update-notifier ./greet.tgz >&2
project/node_modules/.bin/greet
