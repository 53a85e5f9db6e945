// `csbx mcp` as no well-behaved client shows it: bad input, and each way in which the server can end.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";

import { eventually, Place, RawClient, STATELESS } from "./mcp_helpers.mjs";

test("each malformed message gets the protocol's error, with its id if it has one", async (t) => {
  const client = new RawClient(new Place(t));
  const call = (params) => ({ id: 7, method: "tools/call", params: { _meta: STATELESS, ...params } });
  const cases = [
    ["not JSON\n", -32700],
    ['{"jsonrpc":"2.0","id":7,"method":\n', -32700, 7],
    ['{"method":"ping","params":{"id":1,"text":"\\ud83d\\"}"},"jsonrpc":"2.0","id":"x"}\n', -32700, "x"],
    ["[".repeat(100000) + "\n", -32700],
    ['[{"jsonrpc":"2.0","id":7,"method":"ping"}]\n', -32600],
    ["null\n", -32600],
    [{ id: null, method: "ping" }, -32600],
    [{ id: 7, method: "ping", jsonrpc: "1.0" }, -32600, 7],
    [{ id: 7 }, -32600, 7],
    [{ id: 7, method: "resources/list" }, -32601, 7],
    [{ id: 7, method: "ping", params: { _meta: STATELESS } }, -32601, 7],
    [{ id: 7, method: "tools/list" }, -32602, 7],
    [call({ _meta: { "io.modelcontextprotocol/protocolVersion": "2026-07-28" }, name: "run" }), -32602, 7],
    [call({ name: "sudo" }), -32602, 7],
    [call({ name: "run", arguments: "true" }), -32602, 7],
  ];
  for (const [message, code, id] of cases) {
    const reply = await client.ask(message);
    assert.deepEqual([reply.error?.code, reply.id], [code, id], JSON.stringify(message).slice(0, 200));
  }
  const future = { ...STATELESS, "io.modelcontextprotocol/protocolVersion": "2099-01-01" };
  assert.deepEqual((await client.ask(call({ _meta: future }))).error,
    { code: -32022, message: "Unsupported protocol version", data: { supported: ["2026-07-28"], requested: "2099-01-01" } });

  // None of these has an answer.
  client.send("\r\n");
  client.send({ method: "notifications/cancelled", params: { requestId: {} } });
  client.send({ method: "notifications/unknown" });
  client.send({ id: 1, result: {} });
  assert.deepEqual(await client.ask('\ufeff{"jsonrpc":"2.0","id":8,"method":"ping"}\r\n'), { jsonrpc: "2.0", id: 8, result: {} });
  for (const [asked, given] of [["2024-11-05", "2024-11-05"], ["1999-01-01", "2025-11-25"]])
    assert.equal((await client.ask({ id: 9, method: "initialize", params: { protocolVersion: asked } })).result.protocolVersion, given);
  assert.match(await client.call("run"), /run needs command/);
  assert.match(await client.call("run", { command: "a\0b" }), /NUL/);
});

test("an endless message is refused at the limit, in bounded memory, and the next one is served", async (t) => {
  const client = new RawClient(new Place(t));
  client.send('{"method":"tools/call","params":{"content":"' + "x".repeat(100 << 20));
  assert.equal((await client.next()).error.code, -32600);
  assert.equal((await client.ask('"},"jsonrpc":"2.0","id":5}\n')).id, 5);
  const peak = fs.readFileSync(`/proc/${client.child.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1];
  assert.ok(peak < 50 << 10, peak);
  assert.equal(await client.call("run", { command: "true" }), "[exit status 0]");
});

test("calls run side by side up to a bound, and a cancelled one is never answered", async (t) => {
  const client = new RawClient(new Place(t));
  for (let id = 0; id <= 32; id++) client.sendCall(id, "run", { command: "sleep 600" });
  assert.match((await client.next()).error.message, /too many calls/);
  client.sendCall(3, "run", { command: "true" });
  assert.match((await client.next()).error.message, /still under way/);
  for (let id = 0; id < 32; id++) client.send({ method: "notifications/cancelled", params: { requestId: id } });
  await eventually(async () => {
    client.sendCall("last", "run", { command: "cat /proc/*/comm" });
    const reply = await client.next();
    assert.equal(reply.id, "last");
    return reply.result && !reply.result.content[0].text.includes("sleep");
  });
  assert.equal(await client.close(), 0);
  assert.ok((await client.lines.next()).done);
});

test("calls that are piped in take effect in order, and are answered before the exit", async (t) => {
  const client = new RawClient(new Place(t));
  client.sendCall(1, "write_file", { path: "file", content: "text" });
  client.sendCall(2, "read_file", { path: "file" });
  assert.equal(await client.close(), 0);
  const replies = [await client.next(), await client.next()];
  assert.equal(replies.find((reply) => reply.id === 2).result.content[0].text, "text");
});

const ENDINGS = {
  "the end of its input": (client) => client.child.stdin.end(),
  "SIGTERM while its client has stalled": async (client) => {
    client.child.stdout.pause();
    for (let id = 0; id < 200; id++) client.send({ id, method: "tools/list", params: { _meta: STATELESS } });
    client.child.once("exit", () => client.child.stdout.destroy()).kill("SIGTERM");
  },
  "a client that has gone": (client) => {
    client.child.stdout.destroy();
    client.send({ id: 1, method: "ping" });
  },
  "SIGKILL to its process group": (client) => process.kill(-client.child.pid, "SIGKILL"),
};

for (const [ending, bringAbout] of Object.entries(ENDINGS)) {
  test(`after ${ending} the sandbox is gone, and the changes are kept`, async (t) => {
    const place = new Place(t);
    const client = new RawClient(place, "--cow", ".");
    await client.call("run", { command: "echo kept >file; sleep 600 &" });
    client.sendCall("busy", "run", { command: "sleep 600" });
    await bringAbout(client);
    await client.closed;
    assert.deepEqual(place.sandboxes(), []);
    assert.match(place.csbx("changes", client.stderr.match(/the changes are in (\S+);/)[1], "--diff").stdout, /\+kept/);
  });
}

test("if the keeper is killed too, the sandbox still ends and writes its changes, and down deletes its snapshots", async (t) => {
  const place = new Place(t);
  const client = new RawClient(place, "--cow", ".");
  await client.call("write_file", { path: "file", content: "kept\n" });
  assert.match(await client.call("snapshot", {}), /Saved/);
  process.kill(Number(execFileSync("pgrep", ["-P", `${client.child.pid}`, "-x", "csbx-keeper"])), "SIGKILL");
  client.child.kill("SIGKILL");
  await client.closed;
  await eventually(() => place.csbx("list").stdout.includes("stopped"));
  assert.match(place.csbx("changes", client.stderr.match(/will be kept in (\S+);/)[1], "--diff").stdout, /\+kept/);
  assert.equal(place.csbx("down", place.sandboxes()[0]).status, 0);
  assert.equal(place.csbx("snapshot", "list", "--quiet").stdout, "");
});

test("a session that changes nothing leaves no file, and a probe makes no sandbox", async (t) => {
  const place = new Place(t);
  const client = new RawClient(place, "--cow", ".");
  const { result } = await client.ask({ id: 1, method: "server/discover", params: { _meta: STATELESS } });
  assert.match(result.instructions, /project is a copy of the user's/);
  assert.deepEqual(place.sandboxes(), []);
  await client.call("run", { command: "touch /tmp/file" });
  assert.equal(await client.close(), 0);
  assert.deepEqual(fs.readdirSync(`${place.top}/.local/share/csbx/changes`), []);
});

test("a sandbox that dies under a call, or is paused, is explained", async (t) => {
  const place = new Place(t);
  const client = new RawClient(place);
  await client.call("run", { command: "true" });
  const [name] = place.sandboxes();
  place.csbx("pause", name);
  assert.match(await client.call("list_files"), /csbx resume/);
  place.csbx("resume", name);
  client.sendCall(1, "run", { command: "sleep 600" });
  await client.call("list_files");
  process.kill(JSON.parse(place.csbx("state", name).stdout).pid, "SIGKILL");
  assert.match((await client.next()).result.content[0].text, /the sandbox has ended/);
  await eventually(() => place.csbx("list").stdout.includes("stopped"));
  assert.match(await client.call("read_file", { path: "x" }), /has stopped.*only the user can restart/);
  await client.close();
  assert.deepEqual(place.sandboxes(), []);
});

test("bad options are refused at once, and a sandbox that cannot be made fails the handshake", async (t) => {
  const place = new Place(t);
  for (const [options, message] of [[["--memory", "much"], /--memory/], [["--cow", "/missing"], /\/missing/],
    [["dev"], /only options/], [["--policy", "-"], /--policy|empty/]]) {
    const { status, stdout, stderr } = place.csbx("mcp", ...options);
    assert.deepEqual([status, stdout], [125, ""]);
    assert.match(stderr, message);
  }
  const client = new RawClient(place, "--user", "nemo");
  assert.match((await client.ask({ id: 1, method: "initialize", params: { protocolVersion: "2025-11-25" } })).error.message, /nemo/);
  assert.equal(await client.closed, 125);
});
