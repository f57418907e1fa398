// An OpenCode plug-in that signals the start and the end of each turn. See turn_signal.py.
import { execFile } from "node:child_process";

export const PatchbayTurns = async () => {
  const [program, ...words] = JSON.parse(process.env.PATCHBAY_SIGNAL);
  const subagents = new Set();
  const signal = (kind, about) => new Promise((done) => execFile(program, [...words, kind, JSON.stringify(about)], done));
  return {
    "chat.message": async ({ sessionID }, { parts }) => {
      const prompt = parts.find((part) => part.type === "text" && !part.synthetic)?.text.slice(0, 16000);
      if (!subagents.has(sessionID)) await signal("start", { prompt });
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id);
      if (type === "session.idle" && !subagents.has(properties.sessionID)) await signal("ended", {});
    },
  };
};
