// The tools of `csbx mcp`, through the published clients.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { eventually, Place } from "./mcp_helpers.mjs";

const INFO = { name: "test", version: "1" };
const CLIENTS = {
  sdk: () => [new OlderClient(INFO), OlderTransport],
  handshake: () => [new Client(INFO), StdioClientTransport],
  stateless: () => [new Client(INFO, { versionNegotiation: { mode: "auto" } }), StdioClientTransport],
};

async function connect(place, options = [], kind = "stateless") {
  const [client, Transport] = CLIENTS[kind]();
  const transport = new Transport(place.server(...options));
  const session = { client, stderr: "" };
  transport.stderr.on("data", (bytes) => (session.stderr += bytes));
  place.closers.push(() => client.close());
  await client.connect(transport);
  session.call = (name, args, more) =>
    kind === "sdk" ? client.callTool({ name, arguments: args }, undefined, more) : client.callTool({ name, arguments: args }, more);
  const textOf = (isError) => async (name, args) => {
    const result = await session.call(name, args);
    assert.equal(result.isError, isError, JSON.stringify(result));
    return result.content[0].text;
  };
  session.ok = textOf(false);
  session.fails = textOf(true);
  session.isRunning = async (marker) =>
    (await session.ok("run", { command: "cat /proc/*/cmdline 2>/dev/null | tr '\\0' _" })).includes(`sleep_${marker}_`);
  return session;
}

for (const kind of Object.keys(CLIENTS)) {
  test(`${kind} client: lists and calls tools, gets progress, and cancels`, async (t) => {
    const place = new Place(t, { asRoot: kind === "handshake" });
    const { client, call, ok, fails, isRunning } = await connect(place, [], kind);
    if (kind !== "sdk")
      assert.equal(client.getNegotiatedProtocolVersion(), kind === "stateless" ? "2026-07-28" : "2025-11-25");
    assert.equal(client.getServerVersion().name, "csbx");
    assert.match(client.getInstructions(), /There is no network/);
    assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name), ["run", "read_output", "stop_command",
      "read_file", "write_file", "edit_file", "list_files", "snapshot", "rollback", "changes"]);

    await ok("write_file", { path: "a/b.txt", content: "grüß dich\n" });
    assert.equal(await ok("run", { command: "cat a/b.txt; echo -n two >&2" }), "grüß dich\ntwo\n[exit status 0]");
    assert.equal(await fails("run", { command: "[[ $PWD == */a ]] && exit 3", cwd: "a" }), "[exit status 3]");

    const cancel = new AbortController();
    const onprogress = ({ progress }) => progress > 0 && cancel.abort();
    await assert.rejects(call("run", { command: "setsid sleep 601 & touch began; wait" }, { signal: cancel.signal, onprogress }));
    assert.ok(cancel.signal.aborted);
    await ok("read_file", { path: "began" });
    await eventually(async () => !(await isRunning(601)));

    assert.equal(place.sandboxes().length, 1);
    await client.close();
    assert.deepEqual(place.sandboxes(), []);
  });
}

test("run: a timeout, long output, bytes that are no text, and what is left running", async (t) => {
  const { ok, fails, isRunning } = await connect(new Place(t));
  assert.match(await fails("run", { command: "echo so far; sleep 602", timeout: 0.5 }),
    /^so far\n\[timed out after 500ms.*background\]\n\[exit status 124\]$/);
  const long = await ok("run", { command: "seq 1000000" });
  assert.match(long, /^1\n2\n[^[]*\[\d+ bytes left out.*\]\n[^[]*\n1000000\n\[exit status 0\]$/);
  assert.ok(long.length < 33000);
  assert.equal(await ok("run", { command: "printf 'a\\0b\\377c'; cat" }), "a\ufffdb\ufffdc\n[exit status 0]");
  await ok("run", { command: "sleep 603 &" });
  await eventually(() => isRunning(603));
  assert.match(await fails("run", { command: ": " + "x".repeat(8 << 20) }), /too long.*write_file/);
  assert.match(await fails("run", { command: "true", cwd: "/missing" }), /did not start.*\/missing/);
});

test("a background command gives its output bit by bit, and then its end", async (t) => {
  const { ok, fails, isRunning } = await connect(new Place(t));
  assert.match(await ok("run", { command: "echo one; touch began; until [ -e go ]; do sleep 0.05; done; echo two; exit 4",
    background: true }), /id 1\b/);
  await ok("run", { command: "until [ -e began ]; do sleep 0.05; done" });
  assert.equal(await ok("read_output", { id: 1, wait: 0.2 }), "one\n[command 1 is still running]");
  await ok("write_file", { path: "go", content: "" });
  assert.equal(await ok("read_output", { id: "1", wait: 30 }), "two\n[exit status 4]");

  await ok("run", { command: "setsid sleep 604 & yes | head -c 10M; touch done; wait", background: true });
  await ok("run", { command: "until [ -e done ]; do sleep 0.05; done" });
  assert.match(await ok("stop_command", { id: 2 }), /bytes left out[^]*killed by SIGKILL\]$/);
  assert.equal(await isRunning(604), false);
  assert.match(await fails("read_output", { id: 9 }), /no background command 9. The ids are 1, 2/);
});

test("files: lines, pictures, edits and listings", async (t) => {
  const picture = Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), Buffer.alloc(200000, 7)]);
  const files = { "p.dat": picture, dos: "\ufeffone\r\ntwo\r\nthree", wide: Buffer.from("\ufeffhi", "utf16le"),
    latin: Buffer.from("gr\xfc\xdf x", "latin1"), "odd\nname": "" };
  const { call, ok, fails } = await connect(new Place(t, { files }), ["--cow", "."]);
  assert.deepEqual((await call("read_file", { path: "p.dat" })).content,
    [{ type: "image", mimeType: "image/png", data: picture.toString("base64") }]);
  assert.match(await fails("read_file", { path: "wide" }), /UTF-16/);
  assert.match(await fails("read_file", { path: "/bin/sh" }), /neither text nor a picture/);
  assert.match(await fails("read_file", { path: "/dev/zero" }), /\/dev\/zero/);
  assert.match(await fails("read_file", { path: "missing" }), /missing.*list_files/);
  assert.match(await ok("read_file", { path: "latin" }), /not in UTF-8/);

  await ok("run", { command: "seq 100000 >/tmp/long; mkdir -p d/e; ln -s ../dos d/link" });
  assert.match(await ok("read_file", { path: "/tmp/long" }), /^1\n[^]*line 100000: give offset[^]*\n100000\n$/);
  assert.equal(await ok("read_file", { path: "/tmp/long", offset: 50000, limit: 2 }), "50000\n50001\n");
  assert.equal(await ok("read_file", { path: "dos", offset: 4 }), "[the file ends at line 3]");

  await ok("edit_file", { path: "dos", old_string: "one\ntwo", new_string: "1\n$&\n2" });
  assert.equal(await ok("read_file", { path: "dos" }), "\ufeff1\r\n$&\r\n2\r\nthree");
  await ok("edit_file", { path: "latin", old_string: " x", new_string: "" });
  assert.match(await ok("run", { command: "od -An -tx1 latin" }), /^ 67 72 fc df\n/);
  assert.match(await fails("edit_file", { path: "dos", old_string: "e", new_string: "" }), /more than once/);
  assert.match(await fails("edit_file", { path: "dos", old_string: "four", new_string: "" }), /is not in dos/);
  assert.match(await ok("edit_file", { path: "dos", old_string: "e", new_string: "ee", replace_all: true }), /2 occ/);

  const letters = [..."abcdefgh"];
  await ok("write_file", { path: "/tmp/many", content: letters.join("") });
  await Promise.all(letters.map((letter) =>
    ok("edit_file", { path: "/tmp/many", old_string: letter, new_string: letter.toUpperCase() })));
  assert.equal(await ok("read_file", { path: "/tmp/many" }), "ABCDEFGH");

  assert.equal(await ok("list_files", { depth: 2 }),
    "d/\nd/e/\nd/link\t-> ../dos\ndos\t20\nlatin\t4\nodd\\nname\t0\np.dat\t200008\nwide\t6\n");
});

test("a refusal says what the model can do", async (t) => {
  const place = new Place(t, { files: { ".env": "secret" } });
  const { ok, fails } = await connect(place, ["--ro", ".", "--deny-path", ".env", "--memory", "128M"]);
  assert.match(await fails("run", { command: "getent hosts name.test" }), /--allow-net name.test\. Only the user/);
  assert.match(await ok("run", { command: "cat .env | cat" }), /--deny-path '.env' guards it/);
  assert.match(await fails("read_file", { path: ".env" }), /Only the user/);
  assert.match(await fails("write_file", { path: "new", content: "" }), /read-only in the sandbox/);
  assert.match(await fails("run", { command: "tail /dev/zero" }), /128M of memory.*Only the user/);
  assert.match(await fails("changes", {}), /no --cow/);
  assert.match(await fails("run", { cmd: "true" }), /cmd: run has no such argument; it takes command, timeout/);
  assert.match(await fails("run", { command: "true", timeout: -1 }), /timeout: expected a number of seconds/);
  assert.match(await fails("write_file", { path: "x" }), /content: a value is required/);
  assert.deepEqual(fs.readdirSync(place.project), [".env"]);
});

test("rollback returns to a snapshot of this session, and those go with it", async (t) => {
  const place = new Place(t);
  const { client, ok, fails } = await connect(place);
  await client.listTools();
  assert.equal(place.csbx("snapshot", "create", place.sandboxes()[0], "users").status, 0);
  assert.match(await fails("rollback", {}), /no snapshot yet/);
  for (const name of ["first", undefined]) {
    await ok("write_file", { path: "/tmp/file", content: `${name}` });
    await ok("snapshot", { name });
  }
  await ok("run", { command: "rm /tmp/file; sleep 600", background: true });
  assert.match(await fails("rollback", { name: "users" }), /The snapshots are: first, 2/);
  assert.match(await fails("snapshot", { name: "../users" }), /A name has/);
  await ok("rollback", {});
  assert.equal(await ok("read_file", { path: "/tmp/file" }), "undefined");
  assert.match(await ok("read_output", { id: 1, wait: 30 }), /SIGKILL/);
  await ok("rollback", { name: "first" });
  assert.equal(await ok("run", { command: "cat /tmp/file" }), "first\n[exit status 0]");
  await client.close();
  assert.doesNotMatch(place.csbx("snapshot", "list").stdout, /\.first/);
  assert.equal(place.csbx("snapshot", "delete", "users").status, 0);
});

test("with --cow the host is untouched, and the changes are kept for the user", async (t) => {
  const place = new Place(t, { files: { "main.c": "old\n" } });
  const session = await connect(place, ["--cow", "."]);
  assert.equal(await session.ok("changes", {}), "[no changes]");
  await session.ok("edit_file", { path: "main.c", old_string: "old", new_string: "new" });
  await session.ok("write_file", { path: "other", content: "other\n" });
  assert.match(await session.ok("changes", {}), /\n-old\n\+new\n[^]*\+other\n/);
  assert.doesNotMatch(await session.ok("changes", { path: "main.c" }), /\+other/);
  await session.client.close();
  assert.equal(place.read("main.c"), "old\n");
  const [, layer, folder] = session.stderr.match(/to apply them: csbx changes (\S+) --apply (\S+)/);
  assert.equal(place.csbx("changes", layer, "--apply", folder).status, 0);
  assert.equal(place.read("main.c"), "new\n");
});

test("with --secret the host gets the value, and the model only a stand-in, also after a rollback", async (t) => {
  const value = "the-real-value-of-the-key";
  const seen = [];
  const server = http.createServer((request, reply) => {
    seen.push(request.headers.authorization);
    reply.end(request.headers.authorization);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const host = `localhost:${server.address().port}`;
  const place = new Place(t);
  place.options.env.KEY = value;
  const { client, ok } = await connect(place, ["--secret", `KEY@${host}`, "--allow-net", host]);
  assert.ok(client.getInstructions().endsWith(`$KEY stands in for a secret, and works as that in the headers of requests to ${host}.`));
  const command = `echo $KEY; curl -sH "Authorization: $KEY" http://${host}/`;
  assert.match(await ok("run", { command }), /^(csbx\w+)\n\1\n/);
  await ok("snapshot", {});
  await ok("rollback", {});
  assert.match(await ok("run", { command }), /^(csbx\w+)\n\1\n/);
  assert.deepEqual(seen, [value, value]);
});

test("with --image the tools work as its user, in its folder, and without bash", async (t) => {
  const place = new Place(t);
  const run = (program, ...words) => execFileSync(program, words, { cwd: place.top });
  run(`${process.env.REPOSITORY}/rootfs-tools/busybox-bundle`, "bundle");
  run("tar", "-C", "bundle/rootfs", "-cf", "layer.tar", ".");
  run("python3", `${process.env.REPOSITORY}/tests/e2e/rootfs/image.py`, "add", "image", "image:latest", "amd64",
    JSON.stringify({ Env: ["PATH=/bin"], User: "1000", WorkingDir: "/tmp" }), "layer.tar");
  const { ok } = await connect(place, ["--image", `${place.top}/image`]);
  await ok("write_file", { path: "file", content: "text\n" });
  await ok("snapshot", {});
  await ok("run", { command: "rm file" });
  await ok("rollback", {});
  assert.equal(await ok("run", { command: "stat -c %u /tmp/file; cat file" }), "1000\ntext\n[exit status 0]");
});

test("with --from it has the snapshot's files, warns of a --cow that is left out, and keeps the snapshot", async (t) => {
  const place = new Place(t);
  place.csbx("up", "dev", "--cow", ".");
  place.csbx("exec", "dev", "--", "sh", "-c", "echo saved | tee file >/tmp/file");
  assert.equal(place.csbx("snapshot", "create", "dev", "ready").status, 0);
  const whole = await connect(place, ["--from", "ready", "--cow", "."]);
  assert.match(await whole.ok("changes", {}), /\+saved\n/);
  await whole.client.close();
  const part = await connect(place, ["--from", "ready"]);
  assert.equal(await part.ok("read_file", { path: "/tmp/file" }), "saved\n");
  await part.client.close();
  assert.match(part.stderr, /warning: .* add --cow /);
  assert.equal(place.csbx("snapshot", "list", "--quiet").stdout, "ready\n");
});
