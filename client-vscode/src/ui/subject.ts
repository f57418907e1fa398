/** What a prompt is about: a selection, a file, the text of an untitled editor, or else the project. */

import { randomUUID } from "node:crypto";
import { FileType, Uri, window, workspace, type TextEditor } from "vscode";
import type { Server } from "../server/server";
import { Problem } from "./notify";
import { fileOf, folderHere, isOfThisWindow, notebookOf } from "./place";
import { label } from "./text";

const KEPT_FOR = 30 * 24 * 3600 * 1000; // Milliseconds. A later turn may have to send an attachment again.

export function subjectEditor(): TextEditor | undefined {
  const editor = window.activeTextEditor;
  const isDraft = editor?.document.isUntitled && editor.document.getText().trim();
  const file = fileOf(editor?.document);
  return isDraft || (file && (isOfThisWindow(file) || !editor?.selection.isEmpty)) ? editor : undefined;
}

export function describeSubject(editor: TextEditor | undefined): string {
  if (!editor) return "the project";
  const { document, selection } = editor;
  const { start, end, isEmpty } = selection;
  const name = label(workspace.asRelativePath(fileOf(document) ?? document.uri.path));
  if (notebookOf(document)) return `${name}, ${isEmpty ? "this cell" : "the selection in this cell"}`;
  const last = end.character === 0 && end.line > start.line ? end.line : end.line + 1;
  return isEmpty ? name : `${name}:${start.line + 1}${last > start.line + 1 ? `-${last}` : ""}`;
}

export class Subjects {
  private readonly folder: Uri;

  constructor(
    private readonly server: Server,
    storage: Uri,
  ) {
    this.folder = Uri.joinPath(storage.with({ scheme: "file" }), "attachments");
  }

  /** Throws before anything is typed, if the prompt could lead nowhere. */
  check(kind: "edit" | "ask", editor: TextEditor | undefined): void {
    if (kind === "edit" && editor?.document.isUntitled) {
      throw new Problem("Save this file first, so that a change to it has a place in the project.", {
        "Save As…": ["workbench.action.files.saveAs"],
      });
    }
    if (!fileOf(editor?.document) && !folderHere()) {
      throw new Problem("Open a folder or a file first.", { "Open Folder…": ["vscode.openFolder"] });
    }
  }

  /** The part of a command's argument that says where. */
  async argument(editor: TextEditor | undefined, attachments: Uri[]): Promise<object> {
    const selection = editor?.selection.isEmpty === false ? editor.selection : undefined;
    if (editor?.document.isUntitled) {
      const draft = await this.keep("untitled.txt", new TextEncoder().encode(editor.document.getText(selection)));
      return this.argument(undefined, [...attachments, draft]);
    }
    const range = selection && (await this.server.ready()).code2ProtocolConverter.asRange(selection);
    return { uri: (editor?.document.uri ?? folderHere())?.toString(), range, attach: attachments.map(String) };
  }

  /** A file for something that has none, such as a pasted image. */
  async keep(name: string, content: Uint8Array): Promise<Uri> {
    const file = Uri.joinPath(this.folder, `${Date.now()}-${randomUUID().slice(0, 8)}`, name.replace(/[^\w.-]/g, "_"));
    await workspace.fs.writeFile(file, content);
    for (const [old, kind] of await workspace.fs.readDirectory(this.folder)) {
      const isOld = kind === FileType.Directory && parseInt(old) < Date.now() - KEPT_FOR;
      if (isOld) await workspace.fs.delete(Uri.joinPath(this.folder, old), { recursive: true });
    }
    return file;
  }
}
