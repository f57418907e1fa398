// Drives `patchbay acp` with the official TypeScript library, and prints what it was asked. See test_acp_client.py.
import { spawn } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";

const [modules, program, ...prompts] = process.argv.slice(2);
const acp = await import(createRequire(`${modules}/`).resolve("@agentclientprotocol/sdk"));
const agent = spawn(program, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
const seen = { asked: [], written: [], words: "", endings: [] };
const { agent: toAgent, client: fromAgent } = acp.methods;
const stream = acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout));
await acp
  .client({ name: "test" })
  .onRequest(fromAgent.session.requestPermission, ({ params: { toolCall, options } }) => {
    seen.asked.push(toolCall);
    return { outcome: { outcome: "selected", optionId: options.find(({ kind }) => kind === "allow_once").optionId } };
  })
  .onNotification(fromAgent.session.update, ({ params: { update } }) => {
    if (update.sessionUpdate === "agent_message_chunk") seen.words += update.content.text;
  })
  .onRequest(fromAgent.fs.readTextFile, async ({ params }) => ({ content: await readFile(params.path, "utf8") }))
  .onRequest(fromAgent.fs.writeTextFile, async ({ params: { path, content } }) => {
    seen.written.push(path);
    await writeFile(path, content);
    return {};
  })
  .connectWith(stream, async (peer) => {
    const clientCapabilities = { fs: { readTextFile: true, writeTextFile: true } };
    await peer.request(toAgent.initialize, { protocolVersion: 1, clientCapabilities });
    const { sessionId } = await peer.request(toAgent.session.new, { cwd: process.cwd(), mcpServers: [] });
    for (const text of prompts) {
      const reply = await peer.request(toAgent.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
      seen.endings.push(reply.stopReason);
    }
  });
console.log(JSON.stringify(seen));
agent.stdin.end();
