/** The commands that show a run. */

import { commands, Range, Uri, window } from "vscode";
import { awaitsReview, isUndecided, type Run, type Target } from "../protocol";
import { documentOf, isSmall } from "../review/inFile";
import { fileUri, spans } from "../review/sides";
import { fullReport, notes } from "../runs/describe";
import { notify, Problem, report } from "../ui/notify";
import { showPage } from "../ui/page";
import { label } from "../ui/text";
import { meantRun, type Commands, type Parts } from "./types";

export function showCommands(parts: Parts): Commands {
  const { server, runs, inbox, review, inFile, conversation, output } = parts;
  const runOf = (target?: Target) => runs.fetch(meantRun(parts, target));

  /** A hunk that has landed is shown in the file itself, and any other in that file's diff. */
  async function jump(run: Run, { path, hunk }: Partial<Target>): Promise<void> {
    const all = spans(run, path ?? run.hunks.find(isUndecided)?.path ?? "");
    const span = all.find((each) => (hunk === undefined ? isUndecided(each.hunk) : each.hunk.id === hunk)) ?? all[0];
    if (!span) throw new Problem("There is no proposed change to show.");
    if (awaitsReview(run) || span.hunk.state !== "applied" || span.hunk.kind === "delete") {
      inFile.hide();
      return review.openFile(run, span.hunk.path, span.start);
    }
    await window.showTextDocument(fileUri(run, span.hunk.path), { selection: new Range(span.start, 0, span.start, 0) });
  }

  return {
    refresh: () => Promise.all([runs.reload(), inbox.refresh()]),
    showInbox: () => commands.executeCommand("patchbay.runs.focus"),

    /** Each press goes on from the one that is in front. */
    async next() {
      await server.ready();
      await inbox.refresh();
      const [needy, inFront] = [inbox.needy(), review.activeRun()];
      const entry = needy[(needy.findIndex(({ run }) => run === inFront) + 1) % needy.length];
      if (!entry?.needs) return notify("info", "Nothing needs you.");
      const command = { answer: "answer", review: "show", finish: "finishSession" }[entry.needs];
      await commands.executeCommand(`patchbay.ui.${command}`, { id: entry.run, rootUri: Uri.file(entry.project) });
    },

    showOutput: () => output.show(true),
    showNew: async (target) => review.open(await runOf(target), true),
    showWhole: async (target) => review.open(await runOf(target), false),
    amend: async (target) => jump(await runOf(target), target ?? {}),

    async show(target) {
      const run = await runs.fetch(target?.id ?? runs.list().find(awaitsReview)?.id);
      if (target?.path) return jump(run, target);
      if (!run.hunks.length) void server.call("show", { id: run.id }).then(inbox.refresh, report); // It is read now.
      const hasReview = run.hunks.length > 0 && (run.status !== "running" || awaitsReview(run));
      if (!hasReview || run.output.trim() || run.todo.length || notes(run).length) await conversation.show(run);
      if (hasReview && inFile.activeRun() === run.id) inFile.hide();
      if (hasReview) await review.open(run);
    },

    async reviewInFile(target) {
      const run = await runOf(target);
      if (!awaitsReview(run) || !isSmall(run)) {
        throw new Problem("Only a small change to one file can be reviewed in the file.", {
          "Open the Diff": ["patchbay.ui.show", { id: run.id }],
        });
      }
      await review.close(run);
      const document = await documentOf(run);
      review.saw(run);
      await inFile.show(run, document);
      const line = inFile.spans(run)[0]?.start ?? 0;
      await window.showTextDocument(document, { selection: new Range(line, 0, line, 0) });
    },

    async showReport(target) {
      const run = await runOf(target);
      showPage(label(run.prompt, 32), fullReport(run));
    },

    async showLog(target) {
      const run = await runOf(target);
      if (run.log) await window.showTextDocument(Uri.file(run.log));
      else output.show(true);
    },
  };
}
