// A sandbox's life, its snapshots, and the operator's ceiling, through E2B's SDK.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import { after, before, describe, test } from 'node:test'
import { RateLimitError, Sandbox, Template, TimeoutError } from 'e2b'
import { ORDINARY_ID, Server, eventually, output, serverFor } from './serve_support.mjs'

const ids = (items) => items.map((item) => item.sandboxId)
const stateOf = async (sandbox) => (await sandbox.getInfo()).state

describe('with the defaults', () => {
  const server = new Server()
  before(() => server.start())
  after(() => server.remove())

  test("the README's example runs", () => {
    const readme = fs.readFileSync(`${process.env.REPOSITORY}/README.md`, 'utf8')
    const example = readme.match(/```js\n(import \{ Sandbox \} from 'e2b'[^`]*)```/)[1]
    const shell = `${server.output} exec "$0" --input-type=module --eval "$1"`
    assert.equal(execFileSync('sh', ['-c', shell, process.execPath, example], { encoding: 'utf8' }).trim(), '42')
  })

  test('a sandbox is described, measured, and gone after kill', async () => {
    const sandbox = await server.create({ metadata: { note: 'a "b"\n✓' }, timeoutMs: 600_000 })
    const info = await sandbox.getInfo()
    assert.deepEqual([info.state, info.templateId, info.memoryMB, info.metadata], ['running', 'base', 2048, { note: 'a "b"\n✓' }])
    assert.ok(Math.abs(info.endAt - info.startedAt - 600_000) < 30_000)
    await sandbox.commands.run('head -c 3000000 /dev/urandom >data')
    const metrics = (await sandbox.getMetrics()).at(-1)
    assert.ok(metrics.memUsed > 0 && metrics.memTotal === 2 ** 31 && metrics.diskTotal > metrics.diskUsed, JSON.stringify(metrics))
    assert.deepEqual(await Promise.all([sandbox.kill(), sandbox.kill()]).then((results) => results.sort()), [false, true])
    assert.equal(await sandbox.isRunning(), false)
    await assert.rejects(Sandbox.connect(sandbox.sandboxId, server.sdk), /not found/)
    assert.ok(!server.names().some((name) => sandbox.sandboxId.startsWith(name.slice('e2b-'.length))))
  })

  test('a list is filtered by metadata and state, and comes in pages', async () => {
    const metadata = { 'a&b=c': '100% +ü' }
    const made = []
    for (let count = 0; count < 3; count++) made.push(await server.create({ metadata }))
    await server.create({ metadata: { 'a&b=c': 'other' } })
    await made[1].pause()
    const pages = server.list({ query: { metadata }, limit: 2 })
    assert.deepEqual(ids(await pages.nextItems()), ids([made[2], made[1]]))
    assert.deepEqual(ids(await pages.nextItems()), ids([made[0]]))
    assert.equal(pages.hasNext, false)
    assert.deepEqual(ids(await server.list({ query: { metadata, state: ['paused'] } }).nextItems()), ids([made[1]]))
  })

  test('a timeout can be moved both ways, and an expired sandbox is cleared away', async () => {
    const sandbox = await server.create({ timeoutMs: 60_000 })
    await sandbox.setTimeout(3_600_000)
    await sandbox.connect({ timeoutMs: 1000 })
    assert.ok((await sandbox.getInfo()).endAt > Date.now() + 3_000_000)
    const count = server.names().length
    const waiting = (await sandbox.commands.run('sleep 600', { background: true })).wait().catch((error) => error)
    await sandbox.setTimeout(1000)
    assert.ok((await waiting) instanceof TimeoutError)
    await eventually(() => server.names().length === count - 1, 'its removal')
  })

  test('a pause keeps the processes, or only the files, and stops the clock', async () => {
    const sandbox = await server.create({ timeoutMs: 60_000 })
    const pid = await output(sandbox, 'echo kept >file; sleep 600 & echo $!')
    assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false])
    assert.ok((await sandbox.getInfo()).endAt > Date.now() + 3_600_000)
    await assert.rejects(sandbox.commands.run('true'))
    await sandbox.connect()
    assert.equal(await output(sandbox, `cat /proc/${pid}/comm`), 'sleep')
    await sandbox.pause({ keepMemory: false })
    await sandbox.connect()
    assert.equal(await output(sandbox, 'cat file; grep -lx sleep /proc/*/comm || true'), 'kept')
  })

  test('a sandbox can pause at its timeout, and wake at a request', async () => {
    const sandbox = await server.create({ timeoutMs: 1000, lifecycle: { onTimeout: 'pause', autoResume: true } })
    await eventually(async () => (await stateOf(sandbox)) === 'paused', 'the pause')
    assert.equal(await output(sandbox, 'echo awake'), 'awake')
    assert.equal(await stateOf(sandbox), 'running')
  })

  test('what the server lacks is refused in the words of the API', async () => {
    await assert.rejects(Template.build(Template().fromBaseImage(), 'name', server.sdk), /does not build/)
    await assert.rejects(server.create({ volumeMounts: { '/mnt': '/etc' } }), /501.*volumeMounts/)
    await assert.rejects(server.create({ network: { egressProxy: { address: '127.0.0.1:1' } } }), /501.*egressProxy/)
    assert.equal((await server.request('GET', '/volumes')).json().code, 501)
  })

  test('a request that is repeated with its Idempotency-Key makes one sandbox', async () => {
    const create = (timeout) => server.request('POST', '/v2/sandboxes', { headers: { 'Idempotency-Key': 'once' }, body: { templateID: 'base', timeout } })
    assert.equal((await create(60)).json().sandboxID, (await create(60)).json().sandboxID)
    assert.equal((await create(61)).status, 409)
  })
})

for (const [caller, id] of [['root', 0], ['an ordinary user', ORDINARY_ID]]) {
  test(`snapshots and forks have the files and not the processes, for ${caller}`, async (t) => {
    const server = await serverFor(t, { id }).start('--max-snapshots', '2')
    const source = await server.create({ envs: { KEPT: 'yes' } })
    await source.commands.run('echo first >file; sleep 600 &')
    const unnamed = await source.createSnapshot()
    await source.createSnapshot({ name: 'ready' })
    await source.commands.run('echo second >file')
    const named = await source.createSnapshot({ name: 'ready' })
    await assert.rejects(source.createSnapshot(), /--max-snapshots/)
    const look = 'echo $(whoami) $(cat file) $KEPT; grep -lx sleep /proc/*/comm || true'
    assert.equal(await output(await server.create({ template: unnamed.snapshotId }), look), 'user first')
    assert.equal(await output(await server.create({ template: 'ready' }), look), 'user second')

    const forks = await source.fork({ count: 2 })
    await forks[0].commands.run('echo third >file')
    assert.equal(await output(forks[1], look), 'user second yes')
    assert.deepEqual((await source.listSnapshots().nextItems()).map((each) => each.snapshotId), [named.snapshotId, unnamed.snapshotId])
    for (const expected of [true, false])
      for (const { snapshotId } of [named, unnamed]) assert.equal(await Sandbox.deleteSnapshot(snapshotId, server.sdk), expected)
    assert.equal(server.csbx('snapshot', 'list', '--quiet'), '')
  })
}

test("the operator's snapshots are templates, which no client can change", async (t) => {
  const server = await serverFor(t).start()
  server.csbx('up', 'dev')
  server.csbx('exec', 'dev', '--', 'sh', '-c', 'echo prepared >/tmp/file')
  server.csbx('snapshot', 'create', 'dev', 'ready')
  const sandbox = await server.create({ template: 'ready' })
  assert.equal(await output(sandbox, 'cat /tmp/file'), 'prepared')
  assert.deepEqual([await Template.exists('ready', server.sdk), await Template.exists('absent', server.sdk)], [true, false])
  await assert.rejects(Sandbox.deleteSnapshot('ready', server.sdk), /403/)
  for (const name of ['ready', 'base']) await assert.rejects(sandbox.createSnapshot({ name }), /409/)
  for (const template of ['absent', '/etc', '../ready', '--rw=/', `${server.folder}/data`])
    await assert.rejects(server.create({ template }), /template .* not found/)
  assert.deepEqual(ids(await server.list().nextItems()), [sandbox.sandboxId])
})

test('an image is a template, or the base, with its variables and working folder', async (t) => {
  const server = serverFor(t)
  execFileSync('sh', ['-ec', `mkdir -p root/bin root/app; cp "$(command -v busybox)" root/bin/sh
    printf '#!/bin/sh\\nexec sh "$@"\\n' >root/bin/bash; chmod +x root/bin/bash; tar -C root -cf layer.tar .
    printf '{"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin", "FROM=image"], "WorkingDir": "/app"},
      "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' $(sha256sum <layer.tar | cut -c-64) >config.json
    echo '[{"Config": "config.json", "RepoTags": ["app:latest"], "Layers": ["layer.tar"]}]' >manifest.json
    tar -cf image.tar manifest.json config.json layer.tar`], { cwd: server.folder })
  server.csbx('snapshot', 'import', 'image.tar', 'app')
  await server.start()
  assert.equal(await output(await server.create({ template: 'app' }), 'echo $FROM $PWD'), 'image /app')
  await server.stop()
  await server.start('--image', 'image.tar')
  assert.equal(await output((await (await server.create()).fork())[0], 'echo $FROM $PWD'), 'image /app')
})

test('a client gets the network that the operator allows, and can only narrow it', async (t) => {
  const outside = []
  for (let count = 0; count < 2; count++) {
    const listener = http.createServer((request, reply) => reply.end('reached')).listen(0, '127.0.0.1')
    t.after(() => listener.close())
    await once(listener, 'listening')
    outside.push(`127.0.0.1:${listener.address().port}`)
  }
  const reach = (sandbox) => output(sandbox, outside.map((each) => `curl -sm 20 ${each} || echo -n no`).join('; echo -n ,; '))
  const closed = await serverFor(t).start()
  assert.equal(await reach(await closed.create({ allowInternetAccess: true, network: { allowOut: outside } })), 'no,no')

  const server = await serverFor(t).start('--allow-net', outside[0])
  assert.equal(await reach(await server.create({ allowInternetAccess: false })), 'no,no')
  const sandbox = await server.create()
  assert.equal(await reach(sandbox), 'reached,no')
  await sandbox.updateNetwork({ denyOut: ['127.0.0.0/8'] })
  assert.equal(await reach(sandbox), 'no,no')
  assert.deepEqual((await sandbox.getInfo()).network.denyOut, ['127.0.0.0/8'])
  assert.equal(await reach((await sandbox.fork())[0]), 'no,no')
  await sandbox.updateNetwork({ denyOut: ['0.0.0.0/0'], allowOut: outside })
  assert.equal(await reach(sandbox), 'reached,no')
  await assert.rejects(sandbox.updateNetwork({ allowOut: ['not a host'] }), /400.*allowOut\[0\]/)
})

test("the operator's timeout, user and number of sandboxes hold, from a policy file too", async (t) => {
  const server = serverFor(t)
  fs.writeFileSync(`${server.folder}/policy.json`, JSON.stringify({ timeout: '10m', user: 'nobody' }))
  await server.start('--policy', 'policy.json', '--max-sandboxes', '1')
  const sandbox = await server.create({ timeoutMs: 3_600_000 })
  await sandbox.setTimeout(7_200_000)
  assert.ok((await sandbox.getInfo()).endAt <= Date.now() + 600_000)
  assert.equal(await output(sandbox, 'whoami', { user: 'nobody' }), 'nobody')
  for (const user of ['root', '0']) await assert.rejects(sandbox.commands.run('true', { user }), /--user/)
  await assert.rejects(server.create({ retries: 0 }), RateLimitError)
  await sandbox.kill()
  await server.create()
})

test("each sandbox's results go into the operator's folders", async (t) => {
  const server = serverFor(t)
  for (const name of ['results', 'work']) fs.mkdirSync(`${server.folder}/${name}`)
  await server.start('--cow', 'work:/work', '--workdir', '/work', '--user', 'root', '--audit', 'results', '--report', 'results', '--changes', 'results')
  const sandbox = await server.create()
  await sandbox.commands.run('echo text >made')
  const [name] = server.names()
  await sandbox.kill()
  assert.deepEqual(fs.readdirSync(`${server.folder}/results`).sort(), ['json', 'jsonl', 'tar'].map((ending) => `${name}.${ending}`))
  assert.match(server.csbx('changes', `results/${name}.tar`), /made/)
  assert.deepEqual(fs.readdirSync(`${server.folder}/work`), [])
})

test('sandboxes survive a restart of the server, and expire while it is down', async (t) => {
  const server = await serverFor(t).start('--listen', '127.0.0.1:8971')
  const key = server.key
  const [kept, paused, brief] = await Promise.all([0, 1, 2].map((number) => server.create({ metadata: { number: `${number}` }, envs: { KEPT: 'yes' } })))
  const running = await kept.commands.run('while echo more; do sleep 0.1; done', { background: true })
  await running.disconnect()
  await paused.pause()
  await brief.setTimeout(2000)
  await server.stop('SIGKILL')
  await eventually(() => server.csbx('list').includes('stopped'), 'the expiry')

  const other = await serverFor(t)
  Object.assign(other, { flags: server.flags, spawnOptions: server.spawnOptions, names: () => [] })
  assert.deepEqual(await (await other.start()).list().nextItems(), [])

  await server.start('--listen', '127.0.0.1:8971')
  assert.equal(server.key, key)
  const listed = (await server.list().nextItems()).map((each) => `${each.metadata.number} ${each.state}`)
  assert.deepEqual(listed.sort(), ['0 running', '1 paused'])
  assert.equal(await output(kept, `kill -0 ${running.pid} && echo $KEPT`), 'yes')
  await eventually(() => server.names().length === 2, 'the removal of the expired one')
})
