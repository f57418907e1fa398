/** The commands that start a run, on the file at hand if there is one, or continue a conversation. */

import { DiagnosticSeverity, languages, window, type Uri } from "vscode";
import type { Target } from "../protocol";
import { openingWords } from "../runs/describe";
import { Problem } from "../ui/notify";
import { fileOf, folderHere, here } from "../ui/place";
import { describeSubject, subjectEditor } from "../ui/subject";
import { count, label } from "../ui/text";
import { meantRun, type Commands, type Parts } from "./types";

export function startCommands(parts: Parts): Commands {
  const { server, runs, prompts, subjects, files, conversation } = parts;
  let attachments: Uri[] = [];

  /** The selection is read after the prompt: the user may type, or select again, while the box is open. */
  async function request(kind: "edit" | "ask", title: string): Promise<object | undefined> {
    const editor = subjectEditor();
    subjects.check(kind, editor);
    await server.ready();
    const attached = attachments.length ? `, with ${count(attachments.length, "attachment")}` : "";
    const placeholder = kind === "edit" ? "What should change?" : "What do you want to know?";
    const prompt = await prompts.ask(`${title}: ${describeSubject(editor)}${attached}`, placeholder);
    return prompt ? { prompt, ...(await subjects.argument(editor, attachments.splice(0))) } : undefined;
  }

  async function start(kind: "edit" | "ask", title: string, earlier?: string): Promise<void> {
    const argument = await request(kind, title);
    if (argument) await server.call(kind, { ...argument, conversation: earlier, at_hand: kind === "ask" });
  }

  async function followUp(kind: "edit" | "ask", target?: Target): Promise<void> {
    const run = await runs.fetch(meantRun(parts, target) ?? conversation.lastRun()?.id);
    await files.flush(run.id);
    const what = kind === "edit" ? "Edit" : "Ask";
    await start(kind, `${what}, after “${label(openingWords(run), 24)}”`, run.conversation);
  }

  return {
    edit: () => start("edit", "Edit"),
    ask: () => start("ask", "Ask"),
    continue: (target) => followUp("edit", target),
    discuss: (target) => followUp("ask", target),

    async doThat(target) {
      const run = await runs.fetch(target?.id);
      if (runs.knownTurns(run.conversation).at(-1)?.id !== run.id) return conversation.show(run);
      await server.call("edit", { ...conversation.choiceFor(run), conversation: run.conversation, prompt: "Do that." });
    },

    async attach() {
      const dialog = { title: "Attach to the next prompt", defaultUri: folderHere(), canSelectMany: true };
      attachments = (await window.showOpenDialog({ ...dialog, openLabel: "Attach" })) ?? [];
      window.setStatusBarMessage(`Patchbay: the next prompt has ${count(attachments.length, "attachment")}`, 5000);
    },

    async fix() {
      const editor = subjectEditor();
      if (!editor || !fileOf(editor.document)) throw new Problem("Open the file that has the problem first.");
      const { document, selection } = editor;
      const convert = (await server.ready()).code2ProtocolConverter;
      const all = languages
        .getDiagnostics(document.uri)
        .filter(({ severity }) => severity <= DiagnosticSeverity.Warning);
      const near = all.filter(
        ({ range }) => range.start.line <= selection.end.line && range.end.line >= selection.start.line,
      );
      const chosen = near.length || !selection.isEmpty ? near : all;
      if (!chosen.length)
        throw new Problem("There is no error or warning here to fix.", { "Edit with Prompt": ["patchbay.ui.edit"] });
      await server.call("edit", {
        uri: document.uri.toString(),
        range: convert.asRange(chosen.map(({ range }) => range).reduce((whole, range) => whole.union(range))),
        action: "fix",
        diagnostics: chosen.map((diagnostic) => convert.asDiagnostic(diagnostic)),
      });
    },

    async race() {
      await server.ready();
      const items = server
        .call("listBackends", { uri: here()?.toString() })
        .then((all) =>
          all.filter((each) => each.available).map((each) => ({ label: each.name, description: each.description })),
        );
      const picked = await window.showQuickPick(items, { title: "Race: which backends?", canPickMany: true });
      if (!picked) return;
      if (picked.length < 2) throw new Problem("A race needs at least two backends.");
      const argument = await request("edit", "Race");
      if (argument) await server.call("race", { ...argument, backends: picked.map((each) => each.label) });
    },

    olderPrompt: () => prompts.recall(1),
    newerPrompt: () => prompts.recall(-1),
  };
}
