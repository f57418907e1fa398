// An OpenCode plug-in that signals the start and the end of each turn. See turn_signal.py.
import { execFile } from "node:child_process";

const MOST = 16000; // Characters that are sure to fit in an argument.

export const PatchbayTurns = async () => {
  const [program, ...words] = JSON.parse(process.env.PATCHBAY_SIGNAL);
  const subagents = new Set();
  const signal = (kind, about) => new Promise((done) => execFile(program, [...words, kind, JSON.stringify(about)], done));
  let turn; // It may report several times that it is idle.
  return {
    "chat.message": async ({ sessionID }, { parts }) => {
      if (subagents.has(sessionID)) return;
      turn ??= {};
      await signal("start", { prompt: parts.find((part) => part.type === "text" && !part.synthetic)?.text.slice(0, MOST) });
    },
    "experimental.text.complete": async ({ sessionID }, { text }) => {
      if (turn && !subagents.has(sessionID)) turn = { last_assistant_message: text.slice(-MOST) };
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id);
      if (!turn || subagents.has(properties.sessionID)) return;
      if (type === "session.error") turn.broke_off = true;
      if (type === "session.idle") {
        const about = turn;
        turn = undefined;
        await signal("ended", about);
      }
    },
  };
};
