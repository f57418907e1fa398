/** Which project the user is in. */

import { window, workspace, type NotebookDocument, type TextDocument, type Uri } from "vscode";
import { Problem } from "./notify";

export function notebookOf(cell: TextDocument): NotebookDocument | undefined {
  return workspace.notebookDocuments.find((each) => each.getCells().some(({ document }) => document === cell));
}

/** The file on disk that holds a document. For a cell, that is its notebook's. */
export function fileOf(document?: TextDocument): Uri | undefined {
  const uri = document && (notebookOf(document) ?? document).uri;
  return uri?.scheme === "file" ? uri : undefined;
}

let reviewed: Uri | undefined;

/** A review's documents do not say which project they are of. */
export function setReviewedProject(project: Uri | undefined): void {
  reviewed = project;
}

/** The project of the review in front, the file at hand, else the first folder. The server finds the project from it. */
export function here(): Uri | undefined {
  const editors = [window.activeTextEditor, ...window.visibleTextEditors];
  // The sides of a staged file's diff are named after that file.
  const files = editors.map((editor) =>
    editor?.document.uri.scheme === "git"
      ? editor.document.uri.with({ scheme: "file", query: "" })
      : fileOf(editor?.document),
  );
  return reviewed ?? files.find((file) => file && isOfThisWindow(file)) ?? workspace.workspaceFolders?.[0]?.uri;
}

/** A file from outside the workspace is only being looked at. */
export function isOfThisWindow(file: Uri): boolean {
  return !workspace.workspaceFolders?.length || workspace.getWorkspaceFolder(file) !== undefined;
}

/** For a command that makes no sense without one. */
export function projectHere(): Uri {
  const place = here();
  if (!place) throw new Problem("Open a folder first.", { "Open Folder…": ["vscode.openFolder"] });
  return place;
}

export function folderHere(): Uri | undefined {
  const file = here();
  return ((file && workspace.getWorkspaceFolder(file)) ?? workspace.workspaceFolders?.[0])?.uri;
}
