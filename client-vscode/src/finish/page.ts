/** Finish Session: the commits that would be made, with messages to edit and runs to leave out. */

import {
  commands,
  TabInputWebview,
  ViewColumn,
  window,
  workspace,
  type Tab,
  type Uri,
  type WebviewPanel,
} from "vscode";
import type { Commands, Parts } from "../commands/types";
import type { Target } from "../protocol";
import type { RunOutcome, ServerProblem } from "../protocol";
import { openingWords } from "../runs/describe";
import { repositoryOf } from "../ui/git";
import { report } from "../ui/notify";
import { projectHere } from "../ui/place";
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

const COMMITS_OFFERED = 15;

export function finishCommands({ context, server, runs }: Parts): Commands {
  let open: WebviewPanel | undefined;

  async function previewOf(
    uri: Uri | undefined,
    choices: FinishChoices,
    refusals: ServerProblem[],
  ): Promise<FinishPreview> {
    const preview = (given: object) => server.call("finishSession", { ...given, uri: uri?.toString(), preview: true });
    // A run that has left the session meanwhile may no longer be named.
    const held = choices.leave_out.length ? (await preview({})).runs.map(({ id }) => id) : [];
    const done = await preview({
      ...choices,
      messages: {},
      message: undefined,
      leave_out: choices.leave_out.filter((id) => held.includes(id)),
    });
    const records = await Promise.all(done.runs.map(({ id }) => runs.fetch(id)));
    const named = (text: string) =>
      records.reduce((all, run) => all.replaceAll(run.id, () => `“${label(openingWords(run), 32)}”`), text);
    const planned = new Set(done.planned.flatMap((commit) => commit.runs));
    const log = await repositoryOf(uri)
      ?.log({ maxEntries: COMMITS_OFFERED })
      .catch(() => []);
    return {
      commits: (log ?? []).map(({ hash, message }) => ({ id: hash, subject: label(message.split("\n")[0] ?? "") })),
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
      problems: (refusals.length ? refusals : done.problems).map(({ message, remedies }) => ({
        text: named(inEditorWords(message)),
        // The page's boxes stand for those.
        remedies: remedies.filter(({ title }) => !["Include My Lines", "Leave It Uncommitted"].includes(title)),
      })),
      needsMine: done.problems.some(({ code }) => code === "needs_your_lines"),
      needsSaving: done.problems.some(({ code }) => code === "unsaved"),
    };
  }

  async function finishSession(target?: Target): Promise<void> {
    await server.ready();
    const uri = target?.rootUri ?? projectHere();
    open?.dispose();
    const options = { retainContextWhenHidden: true, enableFindWidget: true };
    const panel = (open = window.createWebviewPanel("patchbay.finish", "Finish Session", ViewColumn.Active, options));
    const post = (message: ToScript) => void (isOpen && panel.webview.postMessage(message));
    let newest: FromScript | undefined;
    /** Why the last try made no commit. A preview runs no check and no hook, so it would not say. */
    let refusals: ServerProblem[] = [];
    let [isFinishing, isOpen, chosen] = [false, true, ""];

    async function finish(choices: object): Promise<void> {
      isFinishing = true;
      chosen = JSON.stringify(newest?.choices);
      const argument = { ...choices, uri: uri?.toString(), wait: true };
      const done = await server.call("finishSession", argument).finally(() => (isFinishing = false));
      await runs.reload();
      refusals = done.problems;
      if (done.error) return post({ type: "stale" });
      // Disposing of the page would move the keyboard, which may be elsewhere after a long check.
      const isIt = ({ input }: Tab) => input instanceof TabInputWebview && input.viewType.endsWith(panel.viewType);
      if (isOpen)
        await window.tabGroups.close(
          window.tabGroups.all.flatMap(({ tabs }) => tabs.filter(isIt)),
          true,
        );
    }

    async function receive(message: FromScript): Promise<unknown> {
      newest = message;
      if (message.type === "save") await workspace.saveAll();
      if (message.type === "finish") return finish(message.choices);
      if (message.type === "remedy") {
        const { command, argument } = message.remedy;
        if (command === "patchbay.finishSession") return finish({ ...argument, ...message.choices });
        if (command.startsWith("patchbay.")) await commands.executeCommand(command, argument);
      }
      if (isFinishing) return;
      const choices = JSON.stringify(message.choices);
      if (chosen !== (chosen = choices)) refusals = [];
      const preview = await previewOf(uri, message.choices, refusals);
      if (message === newest && panel === open) post({ type: "preview", preview });
    }

    const isAboutIt = (id: string) => isFinishing && runs.get(id)?.status !== "running";
    const changed = () => ((refusals = []), post({ type: "stale" }));
    const watching = [
      server.onStage(({ id, text }) => isAboutIt(id) && post({ type: "progress", stage: text })),
      server.onOutput(
        ({ id, kind, text }) => isAboutIt(id) && kind === "check" && post({ type: "progress", output: text }),
      ),
      workspace.onDidSaveTextDocument(changed),
      runs.onDidUpdate(({ run, before }) => run.commit !== before?.commit && changed()),
      panel.onDidChangeViewState(() => panel.visible && post({ type: "stale" })),
      panel.webview.onDidReceiveMessage((message: FromScript) => receive(message).catch(report)),
    ];
    panel.onDidDispose(() => {
      isOpen = false;
      watching.forEach((each) => void each.dispose());
      if (open === panel) open = undefined;
    });
    loadWebview(panel.webview, context.extensionUri, "finish");
  }

  return { finishSession };
}
