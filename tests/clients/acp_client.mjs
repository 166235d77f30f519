// Has `digress acp` answer one prompt, through the protocol's TypeScript library. It allows every call once.

import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";

const [library, program, text] = process.argv.slice(2);
const acp = await import(`${library}/dist/v1/stable/acp.js`);
const child = spawn(program, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });

function allowOnce({ params: { toolCall, options } }) {
  console.log("asked:", toolCall.title);
  const once = options.find((option) => option.kind === "allow_once");
  return { outcome: { outcome: "selected", optionId: once.optionId } };
}

function show({ params: { update } }) {
  if (update.sessionUpdate === "agent_message_chunk") {
    console.log("text:", update.content.text);
  } else if (update.sessionUpdate === "tool_call_update" && update.status === "completed") {
    console.log("completed:", update.content[0].type);
  }
}

const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
const client = acp.client().onRequest("session/request_permission", allowOnce).onNotification("session/update", show);
await client.connectWith(stream, async (agent) => {
  await agent.request("initialize", { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] });
  const { stopReason } = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  console.log("stopped:", stopReason);
});
child.stdin.end();
