// A sandbox's HTTP and WebSocket ports, through the server.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { createHash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import https from 'node:https'
import { after, before, describe, test } from 'node:test'
import { Server, eventually, serverFor } from './serve_support.mjs'

const GUEST = `
import base64, hashlib, http.server, json, time
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        return data
    def do_GET(self):
        self.close_connection = True
        if self.path == "/socket":
            key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
            self.wfile.write(b"HTTP/1.1 101 X\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\nSec-WebSocket-Accept: " + accept + b"\\r\\n\\r\\nhello")
            while data := self.rfile.read1():
                self.wfile.write(data)
        elif self.path == "/events":
            self.wfile.write(b"HTTP/1.1 200 OK\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n5\\r\\nfirst\\r\\n")
            time.sleep(600)
        elif self.path == "/raw":
            self.wfile.write(self.body())
        else:
            text = json.dumps({"line": self.requestline, "headers": dict(self.headers), "hash": hashlib.sha256(self.body()).hexdigest()})
            self.wfile.write(f"HTTP/1.1 418 X\\r\\nSet-Cookie: a=1\\r\\nSet-Cookie: b=2\\r\\nContent-Length: {len(text)}\\r\\n\\r\\n{text}".encode())
    do_PUT = do_HEAD = do_GET
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
print("ready", flush=True)
server.serve_forever()`

async function startGuest(sandbox) {
  let ready = false
  await sandbox.commands.run('python3 -c "$GUEST"', { envs: { GUEST }, background: true, timeoutMs: 0, onStdout: () => (ready = true) })
    .then(async (handle) => (await eventually(() => ready, "the guest's server"), handle.disconnect()))
  return sandbox
}

// Sends 4 MB through the guest's echo.
async function echoOverWebSocket(protocol, options) {
  const headers = { Connection: 'Upgrade', Upgrade: 'websocket', 'Sec-WebSocket-Key': 'dGhlIHNhbXBsZSBub25jZQ==', ...options.headers }
  const [reply, socket, early] = await once(protocol.get({ ...options, host: '127.0.0.1', path: '/socket', headers }), 'upgrade')
  assert.equal(reply.headers['sec-websocket-accept'], 's3pPLMBiTxaQ9kYGzzhZRbK+xOo=')
  const data = randomBytes(4_000_000), pieces = [early]
  let size = early.length
  socket.on('data', (piece) => (pieces.push(piece), (size += piece.length))).write(data)
  await eventually(() => size >= data.length + 'hello'.length, 'the echo')
  assert.ok(Buffer.concat(pieces).equals(Buffer.concat([Buffer.from('hello'), data])))
  return socket
}

describe('a port', () => {
  const server = new Server()
  let sandbox
  const ask = (method, target, { headers, body, port = 8000, of = sandbox } = {}) =>
    server.request(method, target, { key: null, body, headers: { Host: of.getHost(port), ...headers } })
  before(async () => (sandbox = await startGuest(await (await server.start()).create())))
  after(() => server.remove())

  test("is reached by its host name, or by E2B's two headers", async () => {
    const named = execFileSync('curl', ['-s', '--noproxy', '*', `http://${sandbox.getHost(8000)}/a%2Fb?c=%00`], { encoding: 'utf8' })
    assert.equal(JSON.parse(named).line, 'GET /a%2Fb?c=%00 HTTP/1.1')
    const reply = await server.request('GET', '/metrics', { headers: { 'E2b-Sandbox-Id': sandbox.sandboxId, 'E2b-Sandbox-Port': 8000, Mine: 'kept' } })
    assert.deepEqual([reply.status, reply.headers['set-cookie'], reply.json().headers.Mine], [418, ['a=1', 'b=2'], 'kept'])
    assert.ok(!reply.text.includes(server.key))
    assert.equal((await ask('HEAD', '/')).status, 418)
  })

  test('takes and gives large bodies in each framing', async () => {
    const body = randomBytes(5_000_000), hash = createHash('sha256').update(body).digest('hex')
    for (const headers of [{}, { 'Transfer-Encoding': 'chunked' }]) assert.equal((await ask('PUT', '/', { body, headers })).json().hash, hash)
    for (const [start, end] of [['HTTP/1.0 200 OK\r\n\r\n', ''], [`HTTP/1.1 100 X\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: ${body.length}\r\n\r\n`, 'extra'],
      [`HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n${body.length.toString(16)}\r\n`, '\r\n0\r\n\r\n']])
      assert.ok((await ask('PUT', '/raw', { body: Buffer.concat([Buffer.from(start), body, Buffer.from(end)]) })).bytes.equals(body))
  })

  test('streams a reply as it comes', async () => {
    const [reply] = await once(http.get({ port: server.port, host: '127.0.0.1', path: '/events', headers: { Host: sandbox.getHost(8000) } }), 'response')
    assert.equal(String((await once(reply, 'data'))[0]), 'first')
    reply.destroy()
  })

  test('gives 502 if nobody listens or the reply is malformed, and cuts off one that is cut short', async () => {
    assert.match((await ask('GET', '/', { port: 8001 })).json().message, /port 8001.*nothing listens/)
    for (const body of ['', 'text\r\n\r\n', 'HTTP/1.1 101 X\r\n\r\n', 'HTTP/1.1 200 OK\r\nA: b\rc\r\n\r\n', `HTTP/1.1 200 OK\r\nA: ${'b'.repeat(100_000)}`,
      'HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n'])
      assert.equal((await ask('PUT', '/raw', { body })).json().code, 502)
    for (const framing of ['Content-Length: 9\r\n\r\npart', 'Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n'])
      await assert.rejects(ask('PUT', '/raw', { body: `HTTP/1.1 200 OK\r\n${framing}` }), /aborted|hang up/)
  })

  test("needs the sandbox's whole id, and refuses pages but its own", async () => {
    const Host = `8000-${server.names()[0].slice('e2b-'.length)}.localhost`
    assert.equal((await ask('GET', '/', { headers: { Host } })).json().message, 'The sandbox was not found')
    assert.equal((await ask('GET', '/', { headers: { Origin: `http://${sandbox.getHost(3000)}` } })).status, 418)
    for (const Origin of ['https://page.example', `http://8000-other.localhost:${server.port}`])
      assert.equal((await ask('GET', '/', { headers: { Origin } })).status, 403)
  })

  test('can need a token, and show the guest another Host', async () => {
    const of = await startGuest(await server.create({ network: { allowPublicTraffic: false, maskRequestHost: 'inner:${PORT}' } }))
    assert.equal((await ask('GET', '/', { of })).status, 403)
    const reply = await ask('GET', '/', { of, headers: { 'E2b-Traffic-Access-Token': of.trafficAccessToken } })
    assert.equal(reply.json().headers.Host, 'inner:8000')
    await of.kill()
  })

  test('carries a WebSocket, which ends with the sandbox and leaves nothing', async () => {
    const socket = await echoOverWebSocket(http, { port: server.port, headers: { Host: sandbox.getHost(8000) } })
    await Promise.all([once(socket, 'close'), sandbox.kill()])
    await eventually(async () => (await server.metric('csbx_connections')) === 1, 'the connections to close')
  })
})

test('with TLS it listens beyond loopback, for the SDK, a port and a WebSocket', async (t) => {
  const server = serverFor(t)
  execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', 'key.pem', '-out', 'cert.pem',
    '-subj', '/CN=test', '-addext', 'subjectAltName=DNS:localhost,DNS:*.sandboxes.test'], { cwd: server.folder, stdio: 'ignore' })
  await server.start('--listen', '0.0.0.0:0', '--domain', 'sandboxes.test', '--tls-cert', 'cert.pem', '--tls-key', 'key.pem')
  assert.equal(server.url, `https://sandboxes.test:${server.port}`)
  const url = `https://localhost:${server.port}`
  const client = `import { Sandbox } from 'e2b'
    const sandbox = await Sandbox.create()
    await sandbox.commands.run('(python3 -c "$GUEST" >log &); until test -s log; do sleep 0.05; done', { envs: { GUEST: process.argv[1] } })
    console.log(sandbox.getHost(8000))`
  const env = { ...process.env, E2B_API_KEY: server.key, E2B_API_URL: url, E2B_SANDBOX_URL: url, NODE_EXTRA_CA_CERTS: `${server.folder}/cert.pem` }
  const Host = execFileSync(process.execPath, ['--input-type=module', '--eval', client, GUEST], { env, encoding: 'utf8' }).trim()
  const options = { port: server.port, ca: fs.readFileSync(`${server.folder}/cert.pem`), headers: { Host } }
  ;(await echoOverWebSocket(https, options)).destroy()

  const oversized = https.request({ ...options, host: 'localhost', method: 'POST', path: '/sandboxes', headers: { 'X-API-Key': server.key, 'Content-Length': 2 ** 30 } })
  oversized.on('error', () => {}).flushHeaders()
  assert.equal((await once(oversized, 'response'))[0].statusCode, 413)
  oversized.destroy()
})
