// For the tests of `csbx mcp`. Each server has a folder of its own, with its state, its store and a project.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const ORDINARY_ID = 64321;

// The repository may be closed to other users.
const programs = fs.mkdtempSync(path.join(os.tmpdir(), "csbx-mcp-programs-"));
fs.chmodSync(programs, 0o755);
for (const suffix of ["", "-mcp", "-archive", "-proxy"])
  fs.copyFileSync(process.env.CSBX + suffix, path.join(programs, "csbx" + suffix));
process.on("exit", () => fs.rmSync(programs, { recursive: true }));

export class Place {
  // `files` are the project's.
  constructor(t, { asRoot = false, files = {} } = {}) {
    this.top = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "csbx-mcp-")));
    this.project = path.join(this.top, "project");
    fs.mkdirSync(this.project);
    for (const [name, content] of Object.entries(files)) fs.writeFileSync(path.join(this.project, name), content);
    const id = asRoot ? 0 : ORDINARY_ID;
    spawnSync("chown", ["-R", `${id}:${id}`, this.top]);
    this.prefix = ["--reuid", `${id}`, "--regid", `${id}`, "--clear-groups", "--",
      path.join(programs, "csbx"), "--root", path.join(this.top, "state")];
    this.options = { cwd: this.project, env: { PATH: process.env.PATH, HOME: this.top } };
    this.closers = [];
    t.after(async () => {
      for (const close of this.closers) await close();
      for (const name of this.sandboxes()) this.csbx("down", name);
      fs.rmSync(this.top, { recursive: true });
    });
  }

  // For a client's StdioClientTransport.
  server(...options) {
    return { command: "setpriv", args: [...this.prefix, "mcp", ...options], stderr: "pipe", ...this.options };
  }

  csbx(...words) {
    return spawnSync("setpriv", [...this.prefix, ...words], { ...this.options, encoding: "utf8" });
  }

  sandboxes() {
    return this.csbx("list", "--quiet").stdout.split("\n").filter(Boolean);
  }

  read(name) {
    return fs.readFileSync(path.join(this.project, name), "utf8");
  }
}

export async function eventually(condition) {
  for (let tries = 400; !(await condition()); tries--) {
    assert.ok(tries, `never true: ${condition}`);
    await sleep(50);
  }
}

export const STATELESS = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
};

// A client that can send anything, and sees every line.
export class RawClient {
  constructor(place, ...options) {
    const { command, args, cwd, env } = place.server(...options);
    this.child = spawn(command, args, { cwd, env, detached: true });
    this.stderr = "";
    this.child.stderr.on("data", (bytes) => (this.stderr += bytes));
    this.child.stdin.on("error", () => {});
    this.lines = readline.createInterface(this.child.stdout)[Symbol.asyncIterator]();
    this.closed = new Promise((resolve) => this.child.on("close", (code, signal) => resolve(code ?? signal)));
    place.closers.push(() => this.close());
  }

  send(message) {
    this.child.stdin.write(typeof message === "string" ? message : JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  }

  sendCall(id, name, args) {
    this.send({ method: "tools/call", params: { name, arguments: args, _meta: STATELESS }, id });
  }

  async next() {
    return JSON.parse((await this.lines.next()).value);
  }

  async ask(message) {
    this.send(message);
    return this.next();
  }

  async call(name, args) {
    this.sendCall("call", name, args);
    return (await this.next()).result.content[0].text;
  }

  close() {
    this.child.stdin.end();
    return this.closed;
  }
}
