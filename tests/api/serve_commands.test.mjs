// Commands and terminals, through E2B's SDK.
import assert from 'node:assert/strict'
import { after, before, describe, test } from 'node:test'
import { AuthenticationError, CommandExitError, InvalidArgumentError, NotFoundError, Sandbox, TimeoutError } from 'e2b'
import { ORDINARY_ID, Server, envdHeaders, envelope, eventually, output, streamMessages } from './serve_support.mjs'

for (const [caller, id] of [['root', 0], ['an ordinary user', ORDINARY_ID]]) {
  describe(`with a server of ${caller}`, () => {
    const server = new Server({ id })
    let sandbox
    before(async () => {
      await server.start('--memory', '256M')
      sandbox = await server.create({ envs: { KEPT: 'sandbox', REPLACED: 'sandbox' } })
    })
    after(() => server.remove())

    test('a command runs as user in its home, or as root', async () => {
      assert.equal(await output(sandbox, 'touch made; echo $(whoami) $HOME $PWD $(stat -c %U made)'), 'user /home/user /home/user user')
      assert.equal(await output(sandbox, 'touch /etc/made && echo $(id -u) $HOME $PWD', { user: 'root' }), '0 /root /root')
      await assert.rejects(sandbox.commands.run('touch /etc/other'), CommandExitError)
      await assert.rejects(sandbox.commands.run('true', { user: 'absent' }), /absent/)
      await assert.rejects(sandbox.commands.run('true', { user: 'x'.repeat(200) }), AuthenticationError)
    })

    test('variables and the working folder are those asked for', async () => {
      assert.equal(await output(sandbox, 'echo "$KEPT $REPLACED"', { envs: { REPLACED: '$(id); "x"' } }), 'sandbox $(id); "x"')
      await sandbox.commands.run('mkdir -p sub')
      for (const [cwd, expected] of [['/tmp', '/tmp'], ['sub', '/home/user/sub'], ['~/sub', '/home/user/sub'], ['~', '/home/user']])
        assert.equal(await output(sandbox, 'pwd', { cwd }), expected)
      await assert.rejects(sandbox.commands.run('pwd', { cwd: '/absent' }), InvalidArgumentError)
      await assert.rejects(sandbox.commands.run('true', { envs: { 'A=B': '' } }), InvalidArgumentError)
    })

    test('output streams while the command runs, and a failure has its status', async () => {
      let seen = ''
      const handle = await sandbox.commands.run('echo first; read line; echo "$line" >&2; exit 7',
        { background: true, stdin: true, onStdout: (text) => (seen += text) })
      await eventually(() => seen === 'first\n', 'the first line')
      await sandbox.commands.sendStdin(handle.pid, 'grüße\n')
      await assert.rejects(handle.wait(), (error) => error.exitCode === 7 && error.stderr === 'grüße\n')
    })

    test('a terminal echoes, resizes and ends', async () => {
      let screen = ''
      const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData: (data) => (screen += Buffer.from(data)) })
      await sandbox.pty.sendInput(terminal.pid, Buffer.from('stty size\n'))
      await eventually(() => screen.includes('24 80'), 'the first size')
      await sandbox.pty.resize(terminal.pid, { cols: 132, rows: 50 })
      await sandbox.pty.sendInput(terminal.pid, Buffer.from('stty size; exit 3\n'))
      await assert.rejects(terminal.wait(), (error) => error.exitCode === 3)
      assert.match(screen, /50 132/)
    })

    if (id) return

    test('large input and output pass whole', async () => {
      const text = 'a line ✓\n'.repeat(300_000)
      const handle = await sandbox.commands.run('cat', { background: true, stdin: true })
      await sandbox.commands.sendStdin(handle.pid, text)
      await sandbox.commands.closeStdin(handle.pid)
      assert.ok((await handle.wait()).stdout === text)
    })

    test('every byte of the output stays data', async () => {
      const body = envelope({ process: { cmd: 'python3', args: ['-c', 'import os; os.write(1, bytes(range(256)))'] } })
      const reply = await server.request('POST', '/process.Process/Start', { body, headers: { ...envdHeaders(sandbox), 'Content-Type': 'application/connect+json' } })
      const data = streamMessages(reply.bytes).filter((message) => message.event?.data)
      assert.deepEqual([...Buffer.concat(data.map((message) => Buffer.from(message.event.data.stdout, 'base64')))], [...Array(256).keys()])
    })

    test('a background command is listed, outlives its client, and can be joined again', async () => {
      const handle = await sandbox.commands.run('read line; echo "got $line"', { background: true, stdin: true, envs: { A: 'b' } })
      await handle.disconnect()
      const other = await Sandbox.connect(sandbox.sandboxId, server.sdk)
      const listed = (await other.commands.list()).find((each) => each.pid === handle.pid)
      assert.deepEqual([listed.cmd, listed.args[2], listed.envs], ['/bin/bash', 'read line; echo "got $line"', { A: 'b' }])
      const joined = await other.commands.connect(handle.pid)
      await other.commands.sendStdin(handle.pid, 'it\n')
      assert.equal((await joined.wait()).stdout, 'got it\n')
      await assert.rejects(other.commands.connect(handle.pid), NotFoundError)
    })

    test('kill and a timeout end all that the command has started', async () => {
      let started = false
      const handle = await sandbox.commands.run('sleep 601 & echo; sleep 601', { background: true, onStdout: () => (started = true) })
      await eventually(() => started, 'the command')
      assert.equal(await handle.kill(), true)
      await assert.rejects(handle.wait(), /signal: killed/)
      assert.equal(await handle.kill(), false)
      await assert.rejects(sandbox.commands.run('sleep 601 & sleep 601', { timeoutMs: 300 }), TimeoutError)
      await eventually(async () => (await output(sandbox, 'grep -lxa sleep.601. /proc/*/cmdline || true')) === '', 'their end')
    })

    test('SIGTERM reaches a command that is named by its tag', async () => {
      const headers = { ...envdHeaders(sandbox), 'Content-Type': 'application/json' }
      const stream = server.request('POST', '/process.Process/Start', {
        body: envelope({ process: { cmd: 'sleep', args: ['600'] }, tag: 'mine' }),
        headers: { ...headers, 'Content-Type': 'application/connect+json' },
      })
      const body = { process: { tag: 'mine' }, signal: 'SIGNAL_SIGTERM' }
      await eventually(async () => (await server.request('POST', '/process.Process/SendSignal', { body, headers })).status === 200, 'the tag')
      assert.equal(streamMessages((await stream).bytes).at(-2).event.end.status, 'signal: terminated')
    })

    test('a command returns although its daemon holds the output, and the daemon lives on', async () => {
      const pid = await output(sandbox, 'sleep 600 & echo $!')
      await sandbox.commands.run(`kill ${pid}`)
    })

    test('running out of memory ends the command, says so, and spares the sandbox', async () => {
      await assert.rejects(sandbox.commands.run('python3 -c "x = [bytearray(b\'x\') * 2**20 for _ in range(1024)]; import time; time.sleep(30)"'), /memory/)
      assert.equal(await output(sandbox, 'echo alive'), 'alive')
    })
  })
}
