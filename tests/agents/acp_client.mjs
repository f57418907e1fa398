// Drives `patchbay acp` with the official TypeScript library, and prints what it was asked. See test_acp_client.py.
import { spawn } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";

const [modules, program, ...prompts] = process.argv.slice(2);
const acp = await import(createRequire(`${modules}/`).resolve("@agentclientprotocol/sdk"));
const agent = spawn(program, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
const seen = { asked: [], written: [], words: "", endings: [] };
const client = {
  async requestPermission({ toolCall, options }) {
    seen.asked.push(toolCall);
    return { outcome: { outcome: "selected", optionId: options.find(({ kind }) => kind === "allow_once").optionId } };
  },
  async sessionUpdate({ update }) {
    if (update.sessionUpdate === "agent_message_chunk") seen.words += update.content.text;
  },
  readTextFile: async ({ path }) => ({ content: await readFile(path, "utf8") }),
  async writeTextFile({ path, content }) {
    seen.written.push(path);
    await writeFile(path, content);
    return {};
  },
};
const stream = acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout));
const connection = new acp.ClientSideConnection(() => client, stream);
await connection.initialize({ protocolVersion: 1, clientCapabilities: { fs: { readTextFile: true, writeTextFile: true } } });
const { sessionId } = await connection.newSession({ cwd: process.cwd(), mcpServers: [] });
for (const text of prompts) {
  seen.endings.push((await connection.prompt({ sessionId, prompt: [{ type: "text", text }] })).stopReason);
}
console.log(JSON.stringify(seen));
agent.stdin.end();
