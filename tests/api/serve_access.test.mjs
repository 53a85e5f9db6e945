// Keys, origins, the server's own options, and clients that misbehave.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import { after, before, describe, test } from 'node:test'
import { AuthenticationError, TimeoutError } from 'e2b'
import { Server, envdHeaders, envelope, eventually, output, serverFor, streamMessages } from './serve_support.mjs'

const STREAM = { 'Content-Type': 'application/connect+json' }
const UNARY = { 'Content-Type': 'application/json' }

function head(line, headers) {
  return `${line} HTTP/1.1\r\nHost: localhost\r\n${Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`).join('')}\r\n`
}

describe('a server', () => {
  const server = new Server()
  let sandbox, stalled
  const call = (method, body, headers) => server.request('POST', `/process.Process/${method}`, { body, key: null, headers: { ...envdHeaders(sandbox), ...headers } })
  // A stream that the client never reads.
  const startUnread = async (command) => {
    const body = envelope({ process: { cmd: 'sh', args: ['-c', command] } })
    const socket = (await server.connect()).pause()
    socket.write(Buffer.concat([Buffer.from(head('POST /process.Process/Start', { ...envdHeaders(sandbox), ...STREAM, 'Content-Length': body.length })), body]))
    await eventually(async () => (await sandbox.commands.list()).length === 1, 'the command')
    return [socket, (await sandbox.commands.list())[0].pid]
  }
  before(async () => {
    await server.start()
    sandbox = await server.create()
    // These stall for as long as the other tests run.
    stalled = [await server.connect(), await server.connect()]
    stalled[0].write('GET /health HTTP/1.1\r\nHo')
    stalled[1].write(`${head('POST /sandboxes', { 'X-API-Key': server.key, 'Content-Length': 100 })}{`)
  })
  after(() => server.remove())

  test('prints three lines to export, with a key of the form that the SDKs take', () => {
    assert.match(server.output, /^export E2B_API_KEY=e2b_[0-9a-f]{40}\nexport E2B_API_URL=(http:\/\/127\.0\.0\.1:\d+)\nexport E2B_SANDBOX_URL=\1\n$/)
  })

  test('needs its key for everything but its health', async () => {
    await assert.rejects(server.create({ apiKey: `e2b_${'0'.repeat(40)}` }), AuthenticationError)
    for (const key of [null, server.key.slice(0, -1), sandbox.envdAccessToken])
      for (const [method, target] of [['GET', '/v2/sandboxes'], ['DELETE', `/sandboxes/${sandbox.sandboxId}`], ['GET', '/metrics'], ['GET', '/unknown']])
        assert.equal((await server.request(method, target, { key })).json().code, 401)
    assert.equal((await server.request('GET', '/health', { key: null })).status, 200)
  })

  test("takes only a sandbox's own token", async () => {
    const other = await server.create()
    for (const token of [other.envdAccessToken, server.key, '']) {
      const headers = { 'X-Access-Token': token }
      const reply = await call('List', {}, { ...UNARY, ...headers })
      assert.deepEqual([reply.status, reply.json().code], [401, 'unauthenticated'])
      const stream = await call('Start', envelope({ process: { cmd: 'true' } }), { ...STREAM, ...headers })
      assert.equal(streamMessages(stream.bytes)[0].error.code, 'unauthenticated')
      assert.equal((await server.request('GET', '/files?path=/etc/passwd', { headers: { ...envdHeaders(sandbox), ...headers } })).status, 401)
    }
    await other.kill()
  })

  test('shows no id, token or key to other users of the host', () => {
    const shown = execFileSync('ps', ['-eww', '-o', 'args'], { encoding: 'utf8' })
    for (const secret of [sandbox.sandboxId, sandbox.envdAccessToken, server.key]) assert.ok(!shown.includes(secret))
  })

  test('refuses web pages of other origins, and names that were made to resolve to it', async () => {
    for (const headers of [{ Origin: 'https://page.example' }, { Origin: 'null' }, { Origin: 'http://localhost:3000' },
      { Origin: `http://${sandbox.getHost(8000)}` }, { Host: 'rebound.example' }, { Host: 'localhost.example' }, { Host: 'xlocalhost' }])
      for (const target of ['/v2/sandboxes', '/health']) {
        const reply = await server.request('GET', target, { headers })
        assert.equal(reply.json().code, 403)
        assert.equal(reply.headers['access-control-allow-origin'], undefined)
      }
    for (const Host of ['localhost', `[::1]:${server.port}`]) assert.equal((await server.request('GET', '/health', { headers: { Host } })).status, 200)
  })

  test('names the fault in malformed JSON and queries', async () => {
    for (const [body, fault] of [['{"templateID":', /./], ['[]', /object/], ['{}', /templateID/], ['['.repeat(10_000), /deep/],
      [{ templateID: 'base', timeout: -1 }, /timeout/], [{ templateID: 'base', metadata: { a: 1 } }, /metadata\.a/],
      [{ templateID: 'base', envVars: { A: 'b\0c' } }, /envVars\.A/], [Buffer.from('{"templateID":"\xff"}', 'latin1'), /./],
      [{ templateID: 'base', network: { maskRequestHost: 'a\r\nb: c' } }, /maskRequestHost/]]) {
      const reply = (await server.request('POST', '/sandboxes', { body })).json()
      assert.equal(reply.code, 400)
      assert.match(reply.message, fault)
    }
    for (const query of ['limit=0', 'limit=x', 'nextToken=x', 'state=x', 'order=x', 'startedAfter=x', 'metadata=x', 'template=a%00b'])
      assert.equal((await server.request('GET', `/v2/sandboxes?${query}`)).json().code, 400, query)
    assert.equal(server.names().length, 1)
  })

  test("answers bad framing with Connect's errors", async () => {
    const good = envelope({ process: { cmd: 'true' } })
    for (const body of ['', '{}', good.subarray(0, -1), Buffer.concat([good, good]), envelope('{'), envelope({}), envelope({ process: { cmd: 'true' } }, 1)])
      assert.equal(streamMessages((await call('Start', body, STREAM)).bytes)[0].error.code, 'invalid_argument')
    assert.equal((await call('List', 'x', UNARY)).json().code, 'invalid_argument')
    assert.equal((await call('SendInput', { process: { pid: 1 }, input: { stdin: '*' } }, UNARY)).json().code, 'invalid_argument')
    assert.equal((await call('List', '', { 'Content-Type': 'application/proto' })).status, 415)
    assert.equal((await call('Unknown', {}, UNARY)).json().code, 'unimplemented')
  })

  test('answers what is not HTTP, or has two framings, and closes', async () => {
    const start = (headers) => head('POST /sandboxes', { 'X-API-Key': server.key, ...headers })
    for (const text of [`${start({ 'Transfer-Encoding': 'chunked' })}zz\r\n`, start({ 'Transfer-Encoding': 'gzip' }), start({ 'Content-Length': '-1' }),
      start({ 'Transfer-Encoding': 'chunked', 'Content-Length': 5 }), start({ Long: 'x'.repeat(300_000) })]) {
      const socket = await server.connect()
      socket.write(text)
      // Past the bound on a head, a reset may overtake the reply.
      assert.match(await socket.received, text.length > 1000 ? /^(HTTP\/1.1 431|$)/ : /^HTTP\/1.1 400/)
    }
  })

  test('refuses an oversized body before it is sent, and an endless one while it is', async () => {
    const announced = await server.connect()
    announced.write(head('POST /sandboxes', { 'X-API-Key': server.key, 'Content-Length': 2 ** 40 }))
    assert.match(await announced.received, /^HTTP\/1.1 413[^]*"code":413/)

    for (const [line, headers, expected] of [['POST /sandboxes', { 'X-API-Key': server.key }, /^HTTP\/1.1 413/], ['POST /sandboxes', {}, /^HTTP\/1.1 401/],
      ['POST /process.Process/SendInput', { ...envdHeaders(sandbox), ...UNARY }, /resource_exhausted/]]) {
      const socket = await server.connect()
      socket.write(head(line, { ...headers, 'Transfer-Encoding': 'chunked' }))
      for (let count = 0; count < 2000 && socket.writable; count++)
        await new Promise((resolve) => socket.write(`10000\r\n${' '.repeat(0x10000)}\r\n`, () => setImmediate(resolve)))
      assert.match(await socket.received, expected)
    }
  })

  test('holds up only the command of a client that does not read, in bounded memory', async () => {
    const memory = server.status('VmRSS')
    const [socket, pid] = await startUnread('head -c 200000000 /dev/zero')
    assert.equal(await output(sandbox, `sleep 1; kill -0 ${pid} && echo held`), 'held')
    assert.ok(server.status('VmRSS') - memory < 16 * 1024)
    socket.destroy()
    await eventually(async () => (await server.metric('csbx_commands')) === 0, "the command's end")
  })

  test('keeps nothing of clients that vanish', async () => {
    const [socket, pid] = await startUnread('exec sleep 600')
    socket.resetAndDestroy()
    await sandbox.commands.kill(pid)
    const started = await server.metric('csbx_sandboxes_started_total')
    const body = '{"templateID":"base"}'
    const creating = await server.connect()
    creating.end(head('POST /sandboxes', { 'X-API-Key': server.key, 'Content-Length': body.length }) + body)
    await creating.received
    assert.ok((await server.metric('csbx_sandboxes_started_total')) <= started + 1)
    await eventually(async () => server.names().length === 1 && (await server.metric('csbx_commands')) === 0, 'the clearing up')
  })

  test('ends the streams of a sandbox that dies, and clears it away', async () => {
    const known = server.names()
    const victim = await server.create()
    const waiting = (await victim.commands.run('sleep 600', { background: true })).wait().catch((error) => error)
    process.kill(JSON.parse(server.csbx('state', server.names().find((name) => !known.includes(name)))).pid, 'SIGKILL')
    assert.ok((await waiting) instanceof TimeoutError)
    await eventually(() => server.names().length === 1, 'its removal')
    assert.equal(await output(sandbox, 'echo unharmed'), 'unharmed')
  })

  test('gives metrics to Prometheus', async () => {
    const { text } = await server.request('GET', '/metrics', { key: null, headers: { Authorization: `Bearer ${server.key}` } })
    assert.match(text, /^csbx_sandboxes\{state="running"\} 1$/m)
    for (const line of text.trimEnd().split('\n')) assert.match(line, /^(# (HELP|TYPE) csbx_\w+ .+|csbx_\w+(\{\w+="\w+"\})? \d+)$/)
  })

  test('gives up on a request that stalls', async () => {
    for (const socket of stalled) assert.match(await socket.received, /^HTTP\/1.1 408/)
  })
})

test('idle connections make room, and busy ones are bounded', async (t) => {
  const server = await serverFor(t).start('--max-connections', '4')
  const sandbox = await server.create()
  const idle = await Promise.all([...Array(20)].map(() => server.connect()))
  assert.equal((await server.request('GET', '/health')).status, 200)
  await idle[0].received

  const body = envelope({ process: { cmd: 'sleep', args: ['600'] } })
  const busy = []
  for (let count = 0; count < 4; count++) {
    busy.push(await server.connect())
    busy[count].write(Buffer.concat([Buffer.from(head('POST /process.Process/Start', { ...envdHeaders(sandbox), ...STREAM, 'Content-Length': body.length })), body]))
    await once(busy[count], 'data')
  }
  assert.match((await server.request('GET', '/health')).json().message, /--max-connections/)
  busy[0].destroy()
  await eventually(async () => (await server.request('GET', '/health')).status === 200, 'room')
})

test("the operator's key is used, and is neither printed nor passed on", async (t) => {
  const key = `e2b_${'ab'.repeat(20)}`
  const server = await serverFor(t, { env: { CSBX_API_KEY: key } }).start()
  await server.create()
  assert.ok(!server.output.includes(key))
  const broker = JSON.parse(server.csbx('state', server.names()[0])).pid
  assert.ok(!fs.readFileSync(`/proc/${broker}/environ`, 'utf8').includes(key))
  assert.deepEqual(await server.stop(), [0, null])
})

test("each sandbox gets the login of the operator's proxy, which the process list does not show", async (t) => {
  const proxy = http.createServer().listen(0, '127.0.0.1')
  t.after(() => proxy.close())
  await once(proxy, 'listening')
  const password = randomUUID()
  const server = await serverFor(t).start('--proxy', `http://name:${password}@127.0.0.1:${proxy.address().port}`, '--allow-net', 'service.test')
  const sandbox = await server.create()
  assert.ok(!execFileSync('ps', ['-eww', '-o', 'args'], { encoding: 'utf8' }).includes(password))
  const asked = once(proxy, 'connect'), command = sandbox.commands.run('curl -s http://service.test || true')
  const [request, socket] = await asked
  socket.destroy()
  await command
  assert.equal(request.headers['proxy-authorization'], `Basic ${btoa(`name:${password}`)}`)
})

test('a mistake in the options stops the start, and is named', async (t) => {
  const taken = await serverFor(t).start()
  const server = serverFor(t)
  fs.writeFileSync(`${server.folder}/policy.json`, '{"changes": "changes.tar"}')
  for (const [options, fault] of [['--listen 0.0.0.0:0', /--tls-cert.*--no-tls/], ['--listen nowhere', /--listen/], [`--listen ${taken.port}`, /in use/],
    ['--tls-cert policy.json', /--tls-key/], ['--tls-cert policy.json --tls-key policy.json', /PEM/], ['--tls-cert absent --tls-key absent', /absent/],
    ['--max-sandboxes 0', /--max-sandboxes/], ['--domain a/b', /--domain/], ['--memroy 1G', /--memroy/], ['--ro absent', /absent/],
    ['--publish 8000:8000', /--publish/], ['--audit log.jsonl', /folder/], ['--policy policy.json', /folder/], ['--policy -', /regular file/],
    ['--from absent', /absent/], ['word', /word/]])
    await assert.rejects(server.start(...options.split(' ')), new RegExp(`status 1: csbx: .*${fault.source}`))
  assert.deepEqual(server.names(), [])
  await assert.rejects(serverFor(t, { env: { CSBX_API_KEY: '' } }).start(), /CSBX_API_KEY/)
  await assert.rejects(serverFor(t, { env: { CSBX_API_KEY: 'e2b_1' } }).start('--listen', '0.0.0.0:0', '--no-tls'), /at least 20/)
  await (await server.start('--listen', '0.0.0.0:0', '--no-tls')).create()
})
