/** Which project the user is in. */

import { window, workspace, type Uri } from "vscode";

/** The file at hand, else the first folder. The server finds the project from it. */
export function here(): Uri | undefined {
  const editors = [window.activeTextEditor, ...window.visibleTextEditors];
  const file = editors.find((editor) => editor?.document.uri.scheme === "file");
  return file?.document.uri ?? workspace.workspaceFolders?.[0]?.uri;
}

export function folderHere(): Uri | undefined {
  const file = here();
  return ((file && workspace.getWorkspaceFolder(file)) ?? workspace.workspaceFolders?.[0])?.uri;
}
