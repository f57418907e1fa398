/** The commands for talking with an agent: answering it, steering it, and moving about in its conversations. */

import { window } from "vscode";
import type { Target } from "../protocol";
import { conversationFacts, openingWords } from "../runs/describe";
import { notify, Problem } from "../ui/notify";
import { here } from "../ui/place";
import { count, label } from "../ui/text";
import { pickBackend } from "./choices";
import { meantRun, runningRun, type Commands, type Parts } from "./types";

export function talkCommands(parts: Parts): Commands {
  const { server, runs, inbox, prompts, conversation } = parts;
  const runOf = (target?: Target) => runs.fetch(meantRun(parts, target) ?? conversation.lastRun()?.id);

  async function rewindTo(target?: Target): Promise<void> {
    const run = await server.call("rewind", { id: target?.id, wait: true });
    if (!run.error) notify("info", `The conversation is back at “${label(openingWords(run))}”.`);
  }

  return {
    talk: () => conversation.focus(),
    newConversation: () => conversation.startAnew(),

    async showConversation(target) {
      await conversation.show(await runOf(target));
    },

    async answer(target) {
      const run = target ? runs.get(target.id) : runs.asking()[0];
      if (!run?.question) throw new Problem("No agent is waiting for an answer.");
      await conversation.show(run);
      await conversation.focus();
    },

    async steer(target) {
      await server.ready();
      const id = runningRun(parts, target) ?? runs.list().find((run) => run.status === "running")?.id;
      if (!id) throw new Problem("No agent is running.", { "Follow Up": ["patchbay.ui.continue"] });
      const text = await prompts.ask("Steer", "What should the agent know before its next step?");
      if (text) await server.call("steer", { id, text });
    },

    async handOver(target) {
      const run = await runOf(target);
      const backend = await pickBackend(server, `Hand “${label(run.prompt, 32)}” over to`, run.backend);
      if (backend) await server.call("refine", { id: run.id, backend });
    },

    async conversations() {
      const items = (await server.call("conversations", { uri: here()?.toString(), limit: 200 })).map((each) => ({
        label: label(each.title),
        description: [
          ...inbox.entries.filter((one) => one.conversation === each.id).map(({ state }) => state),
          conversationFacts(each),
        ].join(" · "),
        id: each.runs.at(-1) ?? each.id,
      }));
      if (!items.length) throw new Problem("There is no conversation yet.", { Ask: ["patchbay.ui.ask"] });
      const picked = await window.showQuickPick(items, { title: "Which conversation?" });
      if (!picked) return;
      await conversation.show(await runs.fetch(picked.id));
      await conversation.focus();
    },

    async rewindTo(target) {
      const later = (await runs.turnsOf(await runOf(target))).reverse().findIndex(({ id }) => id === target?.id);
      const question = `Take back the ${count(later, "later turn")}?`;
      const detail = "Their changes are undone, and the agent forgets them. Your own edits stay.";
      if (await window.showWarningMessage(question, { modal: true, detail }, "Rewind")) await rewindTo(target);
    },

    async rewind(target) {
      const turns = await runs.turnsOf(await runOf(target));
      const items = turns.slice(0, -1).map((turn, index) => ({
        label: label(openingWords(turn)),
        description: `takes back ${count(turns.length - 1 - index, "later turn")}`,
        id: turn.id,
      }));
      if (!items.length) throw new Problem("This conversation has only one turn. Undo or reject that instead.");
      const picked = await window.showQuickPick(items.reverse(), { title: "Rewind to which turn?" });
      if (picked) await rewindTo(picked);
    },
  };
}
