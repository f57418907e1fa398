/** A save must not reformat a proposal: that would amend lines which the user has decided, or never looked at. */

import {
  Disposable,
  Range,
  TextDocumentSaveReason,
  TextEdit,
  window,
  workspace,
  type TextDocument,
  type TextDocumentChangeEvent,
} from "vscode";
import { sideOf } from "./sides";

/**
 * The key for saving runs no formatter here (see the manifest). Of any other save, VS Code tells only after its
 * formatters, so their edits are known by coming just before it. A longer time could cost an edit of the user's.
 */
const ONE_BURST = 400; // Milliseconds.

interface Texts {
  latest: string;
  /** Before the last burst of edits that were made away from the cursor. */
  users: string;
  changedAt: number;
}

export function keepFormattersOut(): Disposable {
  const known = new WeakMap<TextDocument, Texts>();
  const note = (document: TextDocument, users?: string) => {
    if (sideOf(document.uri)?.side !== "after") return;
    const latest = document.getText();
    known.set(document, { latest, users: users ?? latest, changedAt: Date.now() });
  };
  const usersText = (document: TextDocument) => {
    const texts = known.get(document);
    return texts && (Date.now() - texts.changedAt < ONE_BURST ? texts.users : texts.latest);
  };
  return Disposable.from(
    workspace.onDidOpenTextDocument((document) => note(document)),
    workspace.onDidChangeTextDocument((change) => {
      if (change.contentChanges.length)
        note(change.document, isTyping(change) ? undefined : usersText(change.document));
    }),
    workspace.onWillSaveTextDocument((saving) => {
      const { document, reason } = saving;
      const text = reason === TextDocumentSaveReason.AfterDelay ? undefined : usersText(document); // That formats nothing.
      if (text === undefined || text === document.getText()) return;
      saving.waitUntil(Promise.resolve([TextEdit.replace(new Range(0, 0, document.lineCount, 0), text)]));
    }),
  );
}

/** The editor's selections are still those from before the change. */
function isTyping({ document, contentChanges, reason }: TextDocumentChangeEvent): boolean {
  const editor = window.activeTextEditor;
  const isAtCursor = (range: Range) =>
    editor?.document === document &&
    editor.selections.some(({ start, end }) => start.line <= range.end.line && range.start.line <= end.line);
  return reason !== undefined || contentChanges.every(({ range }) => isAtCursor(range));
}
