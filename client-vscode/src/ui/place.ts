/** Which project the user is in. */

import { window, workspace, type NotebookDocument, type TextDocument, type Uri } from "vscode";

export function notebookOf(cell: TextDocument): NotebookDocument | undefined {
  return workspace.notebookDocuments.find((each) => each.getCells().some(({ document }) => document === cell));
}

/** The file on disk that holds a document. For a cell, that is its notebook's. */
export function fileOf(document?: TextDocument): Uri | undefined {
  const uri = document && (notebookOf(document) ?? document).uri;
  return uri?.scheme === "file" ? uri : undefined;
}

/** The file at hand, else the first folder. The server finds the project from it. */
export function here(): Uri | undefined {
  const editors = [window.activeTextEditor, ...window.visibleTextEditors];
  return editors.map((editor) => fileOf(editor?.document)).find(Boolean) ?? workspace.workspaceFolders?.[0]?.uri;
}

export function folderHere(): Uri | undefined {
  const file = here();
  return ((file && workspace.getWorkspaceFolder(file)) ?? workspace.workspaceFolders?.[0])?.uri;
}
