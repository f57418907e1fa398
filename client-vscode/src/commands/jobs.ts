/** The daily jobs: a review of what is uncommitted, a commit message, and a merge conflict. */

import { commands, env, ProgressLocation, Range, window, type Uri } from "vscode";
import { repositoryOf } from "../ui/git";
import { notify, Problem } from "../ui/notify";
import { fileOf, projectHere } from "../ui/place";
import type { Commands, Parts } from "./types";

/** The input of its tab, whose class VS Code has not yet made public. */
interface MergeEditor {
  result?: Uri;
}

export function jobCommands({ server }: Parts): Commands {
  return {
    reviewChanges: (target) =>
      server.call("ask", { uri: (target?.rootUri ?? projectHere()).toString(), action: "review", once: true }),

    /** The button in Source Control names its repository by the folder. */
    async commitMessage(target) {
      const uri = target?.rootUri ?? projectHere();
      const box = repositoryOf(uri)?.inputBox;
      if (box) await commands.executeCommand("workbench.view.scm"); // Now: by the reply the user may be typing elsewhere.
      const typed = box ? box.value : "";
      const prompt = typed.trim() ? `My draft of it:\n${typed}` : undefined;
      const { error, output, status } = await window.withProgress({ location: ProgressLocation.SourceControl }, () =>
        server.call("ask", { uri: uri.toString(), action: "commit_message", prompt, wait: true }),
      );
      if (error || status !== "answered") return;
      if (box && box.value === typed) {
        box.value = output.trim();
      } else {
        await env.clipboard.writeText(output.trim());
        notify("info", `The commit message is on the clipboard${box ? ", as you have typed one meanwhile" : ""}.`);
      }
    },

    async resolveConflict() {
      const merging = (window.tabGroups.activeTabGroup.activeTab?.input as MergeEditor | undefined)?.result;
      if (merging) return void (await server.call("edit", { uri: merging.toString(), action: "resolve" }));
      const editor = window.activeTextEditor;
      if (!editor || !fileOf(editor.document)) throw new Problem("Put the cursor in a merge conflict first.");
      const { line } = editor.selection.active;
      const range = (await server.ready()).code2ProtocolConverter.asRange(new Range(line, 0, line + 1, 0));
      await server.call("edit", { uri: editor.document.uri.toString(), range, action: "resolve" });
    },
  };
}
