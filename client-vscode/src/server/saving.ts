/** Save the files that were clean before a landing, so that the user's tests see it. Unsaved work is never saved. */

import { TabInputText, Uri, window, workspace, type NotebookDocument, type TextDocument } from "vscode";
import { RenameFile, TextDocumentEdit, type ApplyWorkspaceEditResult, type WorkspaceEdit } from "vscode-languageclient";
import { isChecking, type Run } from "../protocol";
import { notebookOf } from "../ui/place";

/** A cell is saved with its notebook. */
type Saveable = TextDocument | NotebookDocument;

/** A notebook's own version is raised only some time after an edit to a cell. */
function versionOf(file: Saveable): string {
  if (!("getCells" in file)) return String(file.version);
  return String(
    file.getCells().map((cell) => [cell.document.uri, cell.document.version, cell.executionSummary?.executionOrder]),
  );
}

function fileTabs() {
  const tabs = window.tabGroups.all.flatMap((group) => group.tabs);
  return tabs.flatMap((tab) => (tab.input instanceof TabInputText ? [{ tab, uri: tab.input.uri.toString() }] : []));
}

export class Saving {
  /** Documents whose only unsaved change is ours, each with the version that we left. */
  private readonly ours = new Map<Saveable, string>();
  /** VS Code gives a tab to each file that is edited. These had none before. */
  private readonly closed = new Set<string>();
  private readonly landed = new Map<string, string>();

  async watch(edit: WorkspaceEdit, apply: () => Promise<ApplyWorkspaceEditResult>): Promise<ApplyWorkspaceEditResult> {
    const open = [...workspace.textDocuments, ...workspace.notebookDocuments];
    const theirs = open.filter((each) => each.isDirty && this.ours.get(each) !== versionOf(each));
    const shown = new Set(fileTabs().map(({ uri }) => uri));
    const result = await apply();
    const edits = edit.documentChanges?.filter((change) => TextDocumentEdit.is(change)) ?? [];
    const renames = edit.documentChanges?.filter((change) => RenameFile.is(change)) ?? [];
    const uris = [
      ...Object.keys(edit.changes ?? {}),
      ...edits.map((change) => change.textDocument.uri),
      ...renames.map(({ newUri }) => newUri),
    ];
    const edited = new Set(uris.map((uri) => Uri.parse(uri).toString()));
    for (const { textDocument } of renames.length ? [] : edits) {
      const uri = Uri.parse(textDocument.uri).toString();
      if (!shown.has(uri)) this.closed.add(uri);
    }
    // A renamed file's unsaved work moves to a new document.
    const carriesTheirs = theirs.some((each) => each.isClosed);
    for (const document of workspace.textDocuments.filter((each) => edited.has(each.uri.toString()))) {
      const file = notebookOf(document) ?? document;
      if (result.applied && !carriesTheirs && !theirs.includes(file)) this.ours.set(file, versionOf(file));
    }
    return result;
  }

  /** Only once the server has recorded the landing: a formatter that runs on save must not pass for part of it. */
  async settle(run: Run): Promise<void> {
    // A run that is being checked has other news too.
    const landed = String(run.hunks.filter(({ state }) => state === "applied" || run.tried).map(({ id }) => id));
    const isAsBefore = landed === (this.landed.get(run.id) ?? "");
    this.landed.set(run.id, landed);
    if (isAsBefore && (run.status === "running" || isChecking(run))) return;
    const documents = [...this.ours].filter(([each, version]) => versionOf(each) === version && !each.isClosed);
    this.ours.clear();
    const closed = new Set(this.closed);
    this.closed.clear();
    await Promise.all(documents.map(([each]) => each.save()));
    const extra = fileTabs().filter(({ tab, uri }) => closed.has(uri) && !tab.isActive && !tab.isDirty);
    await window.tabGroups.close(
      extra.map(({ tab }) => tab),
      true,
    );
  }
}
