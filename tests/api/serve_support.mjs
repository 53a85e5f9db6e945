// Starts `csbx serve` for a test, with a state root and a store of its own, and speaks to it without an SDK.
import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import net from 'node:net'
import os from 'node:os'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox } from 'e2b'

// An id that needs no account.
export const ORDINARY_ID = 64321

// The SDK's defaults are E2B's own hosts.
Object.assign(process.env, { E2B_DOMAIN: 'localhost', E2B_API_URL: 'http://127.0.0.1:1', E2B_SANDBOX_URL: 'http://127.0.0.1:1' })

export async function eventually(check, what) {
  for (const deadline = Date.now() + 60_000; !(await check()); await sleep(50))
    assert.ok(Date.now() < deadline, `still waiting for ${what}`)
}

export class Server {
  // `id` is the user who runs it, `env` adds variables, and `flags` are global flags.
  constructor({ id = 0, env = {}, flags = [] } = {}) {
    this.folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'csbx-serve-')))
    this.program = process.env.CSBX
    if (id) {
      // The repository may be closed to other users.
      for (const name of ['csbx', 'csbx-serve', 'csbx-archive'])
        fs.copyFileSync(path.join(path.dirname(this.program), name), path.join(this.folder, name))
      this.program = path.join(this.folder, 'csbx')
      fs.chownSync(this.folder, id, id)
    }
    this.flags = ['--root', `${this.folder}/state`, ...(process.env.CSBX_FLAGS ?? '').split(' ').filter(Boolean), ...flags]
    const home = { PATH: process.env.PATH, HOME: this.folder, XDG_DATA_HOME: `${this.folder}/data` }
    this.spawnOptions = { uid: id, gid: id, cwd: this.folder, env: { ...home, ...env } }
  }

  // Runs another command of csbx on the same sandboxes, and returns its output.
  csbx(...words) {
    return execFileSync(this.program, [...this.flags, ...words], { ...this.spawnOptions, encoding: 'utf8', stdio: 'pipe', timeout: 60_000 })
  }

  // It throws what the server said, if that refuses to start.
  async start(...options) {
    this.output = this.errors = ''
    this.child = spawn(this.program, [...this.flags, 'serve', '--listen', '127.0.0.1:0', ...options], this.spawnOptions)
    this.child.stderr.on('data', (data) => (this.errors += data))
    this.ended = once(this.child, 'close')
    await new Promise((resolve, reject) => {
      this.child.stdout.on('data', (data) => (this.output += data).split('\n').length > 3 && resolve())
      this.ended.then(([status]) => reject(new Error(`status ${status}: ${this.errors}`)))
    })
    const variables = Object.fromEntries([...this.output.matchAll(/^export (\w+)=(.*)$/gm)].map((match) => match.slice(1)))
    this.key = this.spawnOptions.env.CSBX_API_KEY ?? variables.E2B_API_KEY
    this.url = variables.E2B_API_URL
    this.port = Number(new URL(this.url).port)
    this.sdk = { apiKey: this.key, apiUrl: this.url, sandboxUrl: variables.E2B_SANDBOX_URL }
    return this
  }

  async stop(signal = 'SIGTERM') {
    this.child?.kill(signal)
    return this.ended
  }

  names() {
    return this.csbx('list', '--quiet').split('\n').filter(Boolean)
  }

  async remove() {
    await this.stop()
    for (const name of this.names()) this.csbx('down', name)
    fs.rmSync(this.folder, { recursive: true })
  }

  create(options = {}) {
    return Sandbox.create({ ...this.sdk, ...options })
  }

  list(options = {}) {
    return Sandbox.list({ ...this.sdk, ...options })
  }

  // Unlike fetch, this sends any Host. A body that is neither text nor bytes is sent as JSON.
  async request(method, target, { headers = {}, body, key = this.key } = {}) {
    const request = http.request({ port: this.port, host: '127.0.0.1', method, path: target, agent: false, headers: { ...(key && { 'X-API-Key': key }), ...headers } })
    request.end(body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body))
    const [reply] = await once(request, 'response')
    const bytes = Buffer.concat(await reply.toArray())
    return { status: reply.statusCode, headers: reply.headers, bytes, text: String(bytes), json: () => JSON.parse(bytes) }
  }

  // A bare connection. `received` resolves to all that came, once the server has closed it.
  async connect() {
    const socket = net.connect(this.port, '127.0.0.1')
    await once(socket, 'connect')
    let text = ''
    socket.on('data', (data) => (text += data.toString('latin1'))).on('error', () => {})
    return Object.assign(socket, { received: new Promise((resolve) => socket.on('close', () => resolve(text))) })
  }

  async metric(name) {
    const line = (await this.request('GET', '/metrics')).text.split('\n').find((each) => each.startsWith(`${name} `))
    return Number(line.split(' ')[1])
  }

  // A number from the server's /proc/PID/status, such as VmHWM in KiB or Threads.
  status(field) {
    return Number(fs.readFileSync(`/proc/${this.child.pid}/status`, 'utf8').match(`${field}:\\s*(\\d+)`)[1])
  }

  descriptors() {
    return fs.readdirSync(`/proc/${this.child.pid}/fd`).length
  }
}

// A server that is removed when the test ends, and is not yet started.
export function serverFor(test, settings) {
  const server = new Server(settings)
  test.after(() => server.remove())
  return server
}

export function envdHeaders(sandbox) {
  return { 'E2b-Sandbox-Id': sandbox.sandboxId, 'X-Access-Token': sandbox.envdAccessToken }
}

export function envelope(message, flags = 0) {
  const bytes = Buffer.from(typeof message === 'string' ? message : JSON.stringify(message))
  const head = Buffer.from([flags, 0, 0, 0, 0])
  head.writeUInt32BE(bytes.length, 1)
  return Buffer.concat([head, bytes])
}

export function streamMessages(bytes) {
  const messages = []
  for (let at = 0; at < bytes.length; at += 5 + bytes.readUInt32BE(at + 1))
    messages.push(JSON.parse(bytes.subarray(at + 5, at + 5 + bytes.readUInt32BE(at + 1))))
  return messages
}

export async function output(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout.trimEnd()
}
