/** Finish Session: the commits that would be made, with messages to edit and runs to leave out. */

import { ViewColumn, window, workspace, type Uri, type WebviewPanel } from "vscode";
import type { Commands, Parts } from "../commands/types";
import type { RunOutcome } from "../protocol";
import { openingWords } from "../runs/describe";
import { report } from "../ui/notify";
import { here } from "../ui/place";
import { label } from "../ui/text";
import { loadWebview } from "../ui/webview";
import { inEditorWords } from "../ui/wording";
import type { FinishChoices, FinishPreview, FromScript, ToScript } from "./messages";

const NOTES: Record<RunOutcome["outcome"], string> = {
  committed: "",
  waiting: "has to wait",
  discarded: "has nothing to commit",
  already_committed: "is committed already",
};

export function finishCommands({ context, server, runs }: Parts): Commands {
  let open: WebviewPanel | undefined;

  async function previewOf(uri: Uri | undefined, choices: FinishChoices): Promise<FinishPreview> {
    const preview = (given: object) => server.call("finishSession", { ...given, uri: uri?.toString(), preview: true });
    // A run that has left the session meanwhile may no longer be named.
    const held = choices.leave_out.length ? (await preview({})).runs.map(({ id }) => id) : [];
    const { squash, include_mine } = choices;
    const done = await preview({
      squash,
      include_mine,
      leave_out: choices.leave_out.filter((id) => held.includes(id)),
    });
    const records = await Promise.all(done.runs.map(({ id }) => runs.fetch(id)));
    const named = (text: string) =>
      records.reduce((all, run) => all.replaceAll(run.id, () => `“${label(openingWords(run), 32)}”`), text);
    const planned = new Set(done.planned.flatMap((commit) => commit.runs));
    return {
      project: (records[0]?.project ?? "").replace(/.*[\\/]/, ""),
      runs: done.runs.map(({ id, outcome }) => ({
        id,
        title: label(openingWords(runs.get(id)!), 80),
        note: choices.leave_out.includes(id)
          ? "stays in your files, uncommitted"
          : planned.has(id)
            ? ""
            : NOTES[outcome],
      })),
      planned: done.planned,
      problems: done.problems.map(({ message }) => named(inEditorWords(message))),
      needsMine: done.problems.some(({ code }) => code === "needs_your_lines"),
      needsSaving: done.problems.some(({ code }) => code === "unsaved"),
    };
  }

  async function finishSession(): Promise<void> {
    await server.ready();
    const uri = here();
    open?.dispose();
    const options = { retainContextWhenHidden: true, enableFindWidget: true };
    const panel = (open = window.createWebviewPanel("patchbay.finish", "Finish Session", ViewColumn.Active, options));
    const post = (message: ToScript) => void panel.webview.postMessage(message);
    let newest: FromScript | undefined;

    async function receive(message: FromScript): Promise<unknown> {
      newest = message;
      if (message.type === "save") await workspace.saveAll();
      if (message.type === "finish") {
        const done = await server.call("finishSession", { ...message.choices, uri: uri?.toString(), wait: true });
        await runs.reload();
        if (!done.error) return panel.dispose();
        return post({ type: "stale" });
      }
      const preview = await previewOf(uri, message.choices);
      if (message === newest && panel === open) post({ type: "preview", preview });
    }

    const watching = [
      workspace.onDidSaveTextDocument(() => post({ type: "stale" })),
      runs.onDidUpdate(({ run, before }) => run.commit !== before?.commit && post({ type: "stale" })),
      panel.onDidChangeViewState(() => panel.visible && post({ type: "stale" })),
      panel.webview.onDidReceiveMessage((message: FromScript) => receive(message).catch(report)),
    ];
    panel.onDidDispose(() => {
      watching.forEach((each) => void each.dispose());
      if (open === panel) open = undefined;
    });
    loadWebview(panel.webview, context.extensionUri, "finish");
  }

  return { finishSession };
}
