const {execSync} = require('child_process');
const {createHash} = require('crypto');
const fs = require('fs');

(async () => {
    console.log(fs.readFileSync('/etc/passwd', 'utf8').split('\n')[0]);
    console.log((await fs.promises.readdir('/usr/include/linux')).length);

    const hash = createHash('sha256');
    for await (const chunk of fs.createReadStream('/usr/bin/bash'))
        hash.update(chunk);
    console.log(hash.digest('hex'));

    await fs.promises.readFile('/absent').catch(error => console.log(error.code));
    console.log(execSync('tr a-z A-Z', {input: 'through a child'}).toString());
})();
