/** Save the files that were clean before a landing, so that the user's tests see it. Unsaved work is never saved. */

import { Uri, workspace, type TextDocument } from "vscode";
import { TextDocumentEdit, type ApplyWorkspaceEditResult, type WorkspaceEdit } from "vscode-languageclient";
import type { Run } from "../protocol";

export class Saving {
  /** Documents whose only unsaved change is ours, each with the version that we left. */
  private readonly ours = new Map<TextDocument, number>();

  async watch(edit: WorkspaceEdit, apply: () => Promise<ApplyWorkspaceEditResult>): Promise<ApplyWorkspaceEditResult> {
    const theirs = workspace.textDocuments.filter((each) => each.isDirty && this.ours.get(each) !== each.version);
    const result = await apply();
    const edits = edit.documentChanges?.filter((change) => TextDocumentEdit.is(change)) ?? [];
    const uris = [...Object.keys(edit.changes ?? {}), ...edits.map((change) => change.textDocument.uri)];
    const edited = new Set(uris.map((uri) => Uri.parse(uri).toString()));
    // A renamed file's unsaved work moves to a new document.
    const carriesTheirs = theirs.some((each) => each.isClosed);
    for (const document of workspace.textDocuments) {
      if (result.applied && !carriesTheirs && edited.has(document.uri.toString()) && !theirs.includes(document)) {
        this.ours.set(document, document.version);
      }
    }
    return result;
  }

  /** Only once the server has recorded the landing: a formatter that runs on save must not pass for part of it. */
  async settle(run: Run): Promise<void> {
    if (run.status === "running") return;
    const documents = [...this.ours].filter(([each, version]) => each.version === version && !each.isClosed);
    this.ours.clear();
    await Promise.all(documents.map(([each]) => each.save()));
  }
}
