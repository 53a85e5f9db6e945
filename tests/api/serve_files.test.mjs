// Files, through E2B's SDK and as bare requests.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { after, before, describe, test } from 'node:test'
import { gzipSync } from 'node:zlib'
import { AuthenticationError, FileNotFoundError, InvalidArgumentError } from 'e2b'
import { ORDINARY_ID, Server, envdHeaders, eventually, output, serverFor } from './serve_support.mjs'

const form = (...parts) =>
  parts.map(([name, data]) => `--B\r\nContent-Disposition: form-data; name="file"; filename="${name}"\r\n\r\n${data}\r\n`).join('') + '--B--\r\n'
const FORM = { 'Content-Type': 'multipart/form-data; boundary=B' }

for (const [caller, id] of [['root', 0], ['an ordinary user', ORDINARY_ID]]) {
  describe(`with a server of ${caller}`, () => {
    const server = new Server({ id })
    let sandbox, files
    before(async () => {
      await server.start('--disk', '64M', '--deny-path', '/secret')
      sandbox = await server.create()
      files = sandbox.files
    })
    after(() => server.remove())

    const send = (method, query, body, headers) =>
      server.request(method, `/files${query}`, { body, headers: { ...envdHeaders(sandbox), ...headers } })
    const call = (name, body) =>
      server.request('POST', `/filesystem.Filesystem/${name}`, { body, headers: { ...envdHeaders(sandbox), 'Content-Type': 'application/json' } })

    test('bytes arrive as they were sent, as a form, a plain body or gzip', async () => {
      for (const size of [0, 1, 65536, 262144, 3_000_001])
        for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
          const data = Buffer.concat([Buffer.from('\r\n--'), randomBytes(size)]).subarray(0, size)
          assert.equal((await files.write('sub/data', new Blob([data]), options)).path, '/home/user/sub/data')
          assert.ok(data.equals(await files.read('~/sub/data', { format: 'bytes' })), `${size} bytes`)
        }
      assert.match(await files.read('/proc/meminfo'), /MemTotal/)
    })

    test('a form holds many files, empty ones and odd names among them', async () => {
      const entries = ['', '', 'a "quoted"\nline', 'grüße $(id) 100%', ''].map((text, i) => ({ path: `many/${i}${text}`, data: text }))
      assert.equal((await files.write(entries)).length, entries.length)
      for (const { path, data } of entries) assert.equal(await files.read(path), data)
      assert.deepEqual((await files.list('many')).map((entry) => `many/${entry.name}`), entries.map((entry) => entry.path))
    })

    test("a file is its user's wherever it is made, and one that exists keeps its mode and its other names", async () => {
      await files.write('/app/new/file', 'x')
      await files.write('/etc/made', 'x', { user: 'root' })
      await sandbox.commands.run('echo old | tee script >first; chmod 750 script; ln first second; ln -s script link')
      for (const path of ['link', 'first']) await files.write(path, 'new')
      assert.equal(await output(sandbox, 'stat -c %U /app /app/new/file /etc/made | xargs; stat -c %a script; cat script second'), 'user user root\n750\nnewnew')
      await assert.rejects(files.read('x', { user: 'absent' }), AuthenticationError)
      await assert.rejects(files.write('/secret', 'x'), /permission denied/)
    })

    test('entries are listed, described, moved and removed', async () => {
      assert.deepEqual([await files.makeDir('tree/a/b'), await files.makeDir('tree/a')], [true, false])
      await files.write('tree/a/f', 'four', { metadata: { Kind: 'test' } })
      await sandbox.commands.run('cd tree; ln -s a to-a; ln -s nowhere dangling')
      const brief = (entry) => `${entry.path.slice('/home/user/'.length)} ${entry.type}`
      assert.deepEqual((await files.list('tree', { depth: 2 })).map(brief),
        ['tree/a dir', 'tree/a/b dir', 'tree/a/f file', 'tree/dangling symlink', 'tree/to-a dir'])
      const { size, permissions, owner, metadata } = await files.rename('tree/a/f', 'tree/new/g')
      assert.deepEqual({ size, permissions, owner, metadata }, { size: 4, permissions: '-rw-r--r--', owner: 'user', metadata: { kind: 'test' } })
      assert.equal((await files.getInfo('tree/to-a')).symlinkTarget, '/home/user/tree/a')
      await assert.rejects(files.makeDir('tree/new/g'), InvalidArgumentError)
      await assert.rejects(files.list('tree/new/g'), InvalidArgumentError)
      await assert.rejects(files.rename('absent', 'x'), FileNotFoundError)
      for (const path of ['/', '']) await assert.rejects(files.remove(path), InvalidArgumentError)
      await files.remove('tree/to-a')
      assert.ok(await files.exists('tree/a/b'))
      await files.remove('tree')
      await files.remove('tree')
      assert.equal(await files.exists('tree'), false)
    })

    test('a directory, a FIFO or a device is refused at once', async () => {
      await sandbox.commands.run('mkfifo fifo')
      for (const path of ['/tmp', 'fifo', '/dev/zero']) {
        await assert.rejects(files.read(path), InvalidArgumentError)
        await assert.rejects(files.write(path, 'x'), InvalidArgumentError)
      }
    })

    test('an upload that fails leaves the old file, and nothing beside it', async () => {
      await files.write('kept/f', 'old')
      const gzip = { 'Content-Encoding': 'gzip' }
      for (const [status, body, headers] of [
        [507, gzipSync(Buffer.alloc(80 << 20, 'x')), gzip],
        [400, gzipSync('some text').subarray(0, -3), gzip],
        [400, 'x', { 'Content-Encoding': 'br' }],
        [400, form(['a', 'cut short']).slice(0, -12), FORM],
        [400, form(['a', '1'], ['b', '2']), FORM],
        [400, 'no form', FORM],
        [400, 'x', { 'X-Metadata-Big': 'x'.repeat(5000) }],
      ])
        assert.equal((await send('POST', '?path=kept/f', body, headers)).status, status, JSON.stringify(headers).slice(0, 60))
      assert.equal((await send('POST', '', 'x')).status, 400)

      const socket = await server.connect()
      const head = Object.entries(envdHeaders(sandbox)).map((pair) => `${pair.join(': ')}\r\n`).join('')
      socket.write(`POST /files?path=kept/f HTTP/1.1\r\nHost: localhost\r\n${head}Content-Length: 100\r\n\r\npart`)
      await eventually(async () => (await files.list('kept')).length === 2, 'the upload to begin')
      socket.destroy()
      await eventually(async () => (await files.list('kept')).length === 1, 'the draft to go')
      assert.equal(await files.read('kept/f'), 'old')
    })

    test('a download has ranges, and cannot run as a page', async () => {
      await files.write('a "b".html', '0123456789')
      const get = (range) => send('GET', '?path=a%20%22b%22.html', undefined, range && { Range: `bytes=${range}` })
      for (const [range, expected] of [['2-4', '206 234'], ['7-', '206 789'], ['-2', '206 89'], ['8-99', '206 89'], ['1-2,4-5', '200 0123456789']])
        assert.equal(await get(range).then((reply) => `${reply.status} ${reply.text}`), expected)
      assert.equal((await get('10-')).status, 416)
      const { headers } = await get()
      assert.equal(headers['content-disposition'], "attachment; filename*=UTF-8''a%20%22b%22.html")
      assert.equal(headers['content-security-policy'], 'sandbox')
    })

    test('a signed address needs no token, and is good for its one path', async () => {
      const body = new FormData()
      body.append('file', new Blob(['signed']), 'other-name')
      assert.equal((await fetch(await sandbox.uploadUrl('signed'), { method: 'POST', body })).status, 200)
      const address = await sandbox.downloadUrl('signed', { useSignatureExpiration: 600 })
      assert.equal(await (await fetch(address)).text(), 'signed')
      assert.equal((await fetch(address.replace('path=signed', 'path=first'))).status, 401)
    })

    test('a watch follows folders that are made and moved, and sees a rewritten file as written', async () => {
      await files.write('watched/old', 'x')
      const seen = []
      const watch = await files.watchDir('watched', (event) => seen.push(`${event.type} ${event.name}`), { recursive: true })
      const causes = async (action, ...events) => {
        await action
        await eventually(() => events.every((event) => seen.includes(event)), events.join())
      }
      await causes(files.write('watched/old', 'y'), 'write old')
      await causes(sandbox.commands.run('mkdir -p watched/a/b; touch watched/a/b/f'), 'create a', 'create a/b/f')
      await causes(files.rename('watched/a', 'watched/z'), 'rename a', 'create z/b/f')
      await causes(sandbox.commands.run('cd watched/z/b; echo >>f; chmod +x f; rm f'), 'write z/b/f', 'chmod z/b/f', 'remove z/b/f')
      await causes(files.remove('watched'), 'remove old', 'remove .')
      await watch.stop()
      assert.deepEqual(seen.filter((event) => event.includes('.csbx')), [])
      await assert.rejects(files.watchDir('watched', () => {}), FileNotFoundError)
    })

    test('a polled watcher has the events of all that was done before the poll', async () => {
      await files.makeDir('polled')
      const watcher = (await call('CreateWatcher', { path: 'polled', includeEntry: true })).json()
      await files.write('polled/f', 'x')
      const { events } = (await call('GetWatcherEvents', watcher)).json()
      assert.deepEqual(events.map((event) => `${event.type} ${event.entry.size}`), ['EVENT_TYPE_CREATE 1', 'EVENT_TYPE_WRITE 1'])
      assert.equal((await call('RemoveWatcher', watcher)).status, 200)
      assert.equal((await call('GetWatcherEvents', watcher)).json().code, 'not_found')
    })
  })
}

test('watchers are bounded, and they and streams end with their sandbox', async (t) => {
  const server = await serverFor(t).start()
  const idle = server.descriptors()
  const sandbox = await server.create()
  const headers = { ...envdHeaders(sandbox), 'Content-Type': 'application/json' }
  const statuses = []
  for (let i = 0; i < 33; i++)
    statuses.push((await server.request('POST', '/filesystem.Filesystem/CreateWatcher', { headers, body: { path: '/tmp' } })).status)
  assert.deepEqual(statuses, [...Array(32).fill(200), 429])
  let ended
  await sandbox.files.watchDir('/tmp', () => {}, { onExit: (error) => (ended = error) })
  await sandbox.kill()
  await eventually(() => ended && server.descriptors() < idle + 16, 'the watches to end')
})

test("with the operator's --user, files are held to that user's permissions", async (t) => {
  const { files } = await (await serverFor(t).start('--user', '1000')).create()
  await files.write('mine', 'x')
  await assert.rejects(files.write('/etc/made', 'x'), /permission denied/)
})
