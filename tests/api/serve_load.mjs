// serve_load.mjs cycle|transfer|soak [NUMBER...]: loads for `make bench` and `make soak`. The first two print figures.
import assert from 'node:assert/strict'
import { execFileSync, spawnSync } from 'node:child_process'
import { createHash, randomBytes } from 'node:crypto'
import fs from 'node:fs'
import { Server, eventually, output } from './serve_support.mjs'

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1]

// The milliseconds of a bare job, and of create, one command and kill. The two take turns.
async function cycle(server, turns = 60) {
  // A small shell times the job, since a fork of Node would add to it.
  const timed = 'start=$EPOCHREALTIME; "$@" || exit; echo $start $EPOCHREALTIME'
  const bare = [], whole = []
  for (let turn = 0; turn < turns; turn++) {
    const [from, to] = String(execFileSync('bash', ['-c', timed, '-', server.program, ...server.flags, 'do', '--', 'true'], server.spawnOptions)).split(' ')
    bare.push(1000 * (to - from))
    const start = performance.now()
    const sandbox = await server.create()
    await sandbox.commands.run('true')
    await sandbox.kill()
    whole.push(performance.now() - start)
  }
  return [median(bare), median(whole)]
}

// By how many MiB an upload and a download of that many raise the server's peak of memory.
async function transfer(server, mebibytes = 1024) {
  const sandbox = await server.create()
  const before = server.status('VmRSS')
  const block = randomBytes(2 ** 20), sent = createHash('sha1'), received = createHash('sha1')
  let left = mebibytes
  const data = new ReadableStream({ pull: (stream) => (left-- ? (sent.update(block), stream.enqueue(block)) : stream.close()) })
  await sandbox.files.write('large', data, { useOctetStream: true, requestTimeoutMs: 0 })
  for await (const piece of await sandbox.files.read('large', { format: 'stream', requestTimeoutMs: 0 })) received.update(piece)
  assert.equal(received.digest('hex'), sent.digest('hex'))
  return [(server.status('VmHWM') - before) / 1024]
}

// Each client keeps its share of the sandboxes, uses them in turn, and now and then replaces one.
async function soak(server, sandboxes = 200, clients = 50, seconds = 60) {
  const idle = { descriptors: server.descriptors(), threads: server.status('Threads') }
  const shares = await Promise.all([...Array(clients)].map(async () => {
    const share = []
    while (share.length < sandboxes / clients) share.push(await server.create())
    return share
  }))
  assert.equal(server.names().length, shares.flat().length)
  const end = Date.now() + 1000 * seconds
  let turns = 0
  await Promise.all(shares.map(async (share) => {
    for (let turn = 0; Date.now() < end; turn++, turns++) {
      const at = turn % share.length, text = randomBytes(16).toString('hex')
      await share[at].files.write('in', text)
      assert.equal(await output(share[at], 'tee out <in'), text)
      assert.equal(await share[at].files.read('out'), text)
      if (turn % 5) continue
      assert.equal(await share[at].kill(), true)
      share[at] = await server.create()
    }
    for (const sandbox of share) assert.equal(await sandbox.kill(), true)
  }))

  const started = await server.metric('csbx_sandboxes_started_total')
  await eventually(() => server.descriptors() <= idle.descriptors && server.status('Threads') <= idle.threads, 'descriptors and threads to go')
  const find = (...words) => spawnSync('find', words, { encoding: 'utf8' }).stdout
  assert.equal(find(`${server.folder}/state`, `${server.folder}/data`, '/sys/fs/cgroup', '-name', '*e2b-*'), '')
  assert.equal(spawnSync('pgrep', ['--count', '--full', server.folder], { encoding: 'utf8' }).stdout, '1\n')
  assert.equal(server.errors, '')
  return [`ok served: ${started} sandboxes, ${shares.flat().length} at once, and ${turns} turns of ${clients} clients;`,
    `the server's memory peaked at ${server.status('VmHWM') >> 10} MiB`]
}

const [name, ...numbers] = process.argv.slice(2)
const server = await new Server().start()
try {
  console.log(...(await { cycle, transfer, soak }[name](server, ...numbers.map(Number))))
} finally {
  await server.remove()
}
