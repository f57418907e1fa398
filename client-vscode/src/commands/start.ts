/** The commands that start a run, on the file at hand if there is one, or continue a conversation. */

import { DiagnosticSeverity, languages, window, workspace, type TextEditor, type Uri } from "vscode";
import type { Target } from "../protocol";
import { openingWords } from "../runs/describe";
import { Problem } from "../ui/notify";
import { fileOf, folderHere, notebookOf } from "../ui/place";
import { count, label } from "../ui/text";
import type { Commands, Parts } from "./types";

export function startCommands({ server, runs, prompts, review }: Parts): Commands {
  let attachments: Uri[] = [];

  /** The selection is read after the prompt: the user may type, or select again, while the box is open. */
  async function request(title: string, placeholder: string): Promise<object | undefined> {
    const active = window.activeTextEditor;
    const editor = fileOf(active?.document) || isUntitled(active) ? fileEditor() : undefined;
    const uri = editor?.document.uri ?? folderHere();
    if (!uri) throw new Problem("Open a folder or a file first.");
    const client = await server.ready();
    const about = editor ? describeSelection(editor) : "the project";
    const attached = attachments.length ? `, with ${count(attachments.length, "attachment")}` : "";
    const prompt = await prompts.ask(`${title}: ${about}${attached}`, placeholder);
    if (!prompt) return undefined;
    const range =
      editor?.selection.isEmpty === false ? client.code2ProtocolConverter.asRange(editor.selection) : undefined;
    return { uri: uri.toString(), range, prompt, attach: attachments.splice(0).map(String) };
  }

  async function start(command: "edit" | "ask", title: string, conversation?: string): Promise<void> {
    const argument = await request(title, command === "edit" ? "What should change?" : "What do you want to know?");
    if (argument) await server.call(command, { ...argument, conversation });
  }

  async function followUp(command: "edit" | "ask", target?: Target): Promise<void> {
    const run = await runs.fetch(target?.id ?? review.activeRun());
    const what = command === "edit" ? "Edit" : "Ask";
    await start(command, `${what}, after “${label(openingWords(run), 24)}”`, run.conversation);
  }

  return {
    edit: () => start("edit", "Edit"),
    ask: () => start("ask", "Ask"),
    continue: (target) => followUp("edit", target),
    discuss: (target) => followUp("ask", target),

    async attach() {
      const dialog = { title: "Attach to the next prompt", defaultUri: folderHere(), canSelectMany: true };
      attachments = (await window.showOpenDialog({ ...dialog, openLabel: "Attach" })) ?? [];
      window.setStatusBarMessage(`Patchbay: the next prompt has ${count(attachments.length, "attachment")}`, 5000);
    },

    async fix() {
      const { document, selection } = fileEditor();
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

    async refine(target) {
      const id = target?.id ?? review.activeRun();
      await server.ready();
      const feedback = await prompts.ask("Refine", "What should be different? Leave it empty to try again.", true);
      if (feedback !== undefined) await server.call("refine", { id, feedback: feedback || undefined });
    },

    async again(target) {
      const id = target?.id ?? runs.latest((run) => run.status === "conflict")?.id;
      if (id) await server.call("refine", { id });
    },

    async race() {
      fileEditor();
      await server.ready();
      const items = server
        .call("listBackends", { uri: fileEditor().document.uri.toString() })
        .then((all) =>
          all.filter((each) => each.available).map((each) => ({ label: each.name, description: each.description })),
        );
      const picked = await window.showQuickPick(items, { title: "Race: which backends?", canPickMany: true });
      if (!picked) return;
      if (picked.length < 2) throw new Problem("A race needs at least two backends.");
      const argument = await request("Race", "What should change?");
      if (argument) await server.call("race", { ...argument, backends: picked.map((each) => each.label) });
    },

    olderPrompt: () => prompts.recall(1),
    newerPrompt: () => prompts.recall(-1),
  };
}

function isUntitled(editor?: TextEditor): boolean {
  return editor !== undefined && (notebookOf(editor.document) ?? editor.document).isUntitled;
}

function fileEditor(): TextEditor {
  const editor = window.activeTextEditor;
  if (editor && fileOf(editor.document)) return editor;
  throw new Problem(
    isUntitled(editor) ? "Save this file first, so that it has a place in the project." : "Open a file first.",
  );
}

function describeSelection({ document, selection: { start, end, isEmpty } }: TextEditor): string {
  const name = label(workspace.asRelativePath(fileOf(document) ?? document.uri));
  if (notebookOf(document)) return `${name}, ${isEmpty ? "this cell" : "the selection in this cell"}`;
  const last = end.character === 0 && end.line > start.line ? end.line : end.line + 1;
  return isEmpty ? name : `${name}:${start.line + 1}${last > start.line + 1 ? `-${last}` : ""}`;
}
