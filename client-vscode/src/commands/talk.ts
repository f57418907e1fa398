/** The commands for talking with an agent: answering it, steering it, and moving about in its conversations. */

import { commands, Uri, window } from "vscode";
import type { Question, Run, Target } from "../protocol";
import { openingWords } from "../runs/describe";
import { questionPage, transcript } from "../runs/dialogue";
import { notify, Problem } from "../ui/notify";
import { showPage } from "../ui/page";
import { here } from "../ui/place";
import { count, dollars, inert, label } from "../ui/text";
import type { Commands, Parts } from "./types";

export function talkCommands({ server, runs, prompts, review }: Parts): Commands {
  const runOf = (target?: Target) => runs.fetch(target?.id ?? review.activeRun());

  async function turnsOf({ conversation, project }: Run): Promise<Run[]> {
    const all = await server.call("conversations", { uri: Uri.file(project).toString(), limit: 1000 });
    const turns = await Promise.all(all.find(({ id }) => id === conversation)?.runs.map((id) => runs.fetch(id)) ?? []);
    return turns.filter((turn) => !turn.rewound);
  }

  async function showConversation(target?: Target): Promise<void> {
    const turns = await turnsOf(await runOf(target));
    showPage(label(turns[0]?.prompt ?? "Conversation", 32), transcript(turns));
  }

  /** Undefined if the user left it. The question then stays open. */
  async function chooseAnswer(run: Run, question: Question): Promise<object | undefined> {
    const isPlan = question.kind === "plan";
    const items = [
      ...question.options.map(({ id, label }) => ({ label: inert(label), option: id })),
      { label: isPlan ? "$(comment) Ask for another plan…" : "$(comment) Say something else…", option: undefined },
    ];
    const title = `${run.backend} asks: ${isPlan ? "carry out this plan?" : label(question.text, 80)}`;
    const picked = question.options.length ? await window.showQuickPick(items, { title }) : items[0];
    if (picked?.option !== undefined || !picked) return picked && { option: picked.option };
    const text = await prompts.ask(title, "Your answer");
    return text ? { text, option: isPlan ? "reject" : undefined } : undefined;
  }

  return {
    showConversation,

    async answer(target) {
      const run = target ? runs.get(target.id) : runs.asking()[0];
      if (!run?.question) throw new Problem("No agent is waiting for an answer.");
      const { id, question } = run;
      if (question.kind === "plan") await server.call("show", { id, what: "question" });
      else showPage(`${run.backend} asks`, questionPage(run, question));
      const answer = await chooseAnswer(run, question);
      if (!answer) return;
      await server.call("answer", { id, question: question.id, ...answer });
      if (question.kind !== "plan") await showConversation({ id });
    },

    async steer(target) {
      await server.ready();
      const id = target?.id ?? runs.list().find((run) => run.status === "running")?.id;
      if (!id) throw new Problem("No agent is running.", { "Follow Up": ["patchbay.ui.continue"] });
      const text = await prompts.ask("Steer", "What should the agent know before its next step?");
      if (text) await server.call("steer", { id, text });
    },

    async handOver(target) {
      const run = await runOf(target);
      const items = server
        .call("listBackends", { uri: here()?.toString() })
        .then((all) =>
          all
            .filter(({ name, available }) => available && name !== run.backend)
            .map(({ name, description }) => ({ label: name, description: inert(description) })),
        );
      const picked = await window.showQuickPick(items, { title: `Hand “${label(run.prompt, 32)}” over to` });
      if (picked) await server.call("refine", { id: run.id, backend: picked.label });
    },

    async conversations() {
      const items = (await server.call("conversations", { uri: here()?.toString() })).map((each) => ({
        label: label(each.title),
        description: [each.backend, count(each.runs.length, "turn"), each.cost && dollars(each.cost)]
          .filter(Boolean)
          .join(" · "),
        id: each.runs.at(-1) ?? each.id,
      }));
      if (!items.length) throw new Problem("There is no conversation yet.", { Ask: ["patchbay.ui.ask"] });
      const picked = await window.showQuickPick(items, { title: "Which conversation?" });
      if (!picked) return;
      await showConversation({ id: picked.id });
      const steps = [
        { label: "Follow Up with an Edit…", command: "continue" },
        { label: "Follow Up with a Question…", command: "discuss" },
        { label: "Hand Over…", command: "handOver" },
        { label: "Rewind…", command: "rewind" },
      ];
      const step = await window.showQuickPick(steps, { title: picked.label, placeHolder: "Escape to just read it" });
      if (step) await commands.executeCommand(`patchbay.ui.${step.command}`, { id: picked.id });
    },

    async rewind(target) {
      const turns = await turnsOf(await runOf(target));
      const items = turns.slice(0, -1).map((turn, index) => ({
        label: label(openingWords(turn)),
        description: `takes back ${count(turns.length - 1 - index, "later turn")}`,
        id: turn.id,
      }));
      if (!items.length) throw new Problem("This conversation has only one turn. Undo or reject that instead.");
      const picked = await window.showQuickPick(items.reverse(), { title: "Rewind to which turn?" });
      const run = picked && (await server.call("rewind", { id: picked.id, wait: true }));
      if (run && !run.error) notify("info", `The conversation is back at “${picked.label}”.`);
    },
  };
}
