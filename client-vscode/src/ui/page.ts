/** A page of Markdown to read, with no scripts. */

import { TabInputWebview, ViewColumn, window, type WebviewPanel } from "vscode";
import { markdownToHtml } from "./markdown";

const STYLE = `
  body { max-width: 60em; padding: 0 2em 2em; font-size: 14px; line-height: 1.6; overflow-wrap: anywhere; }
  h1 { font-size: 1.4em; } h2 { font-size: 1.15em; margin-top: 1.6em; }
  hr { border: 0; border-top: 1px solid var(--vscode-panel-border); }
  pre { padding: 1em; white-space: pre-wrap; background: var(--vscode-textCodeBlock-background); }
  pre code { padding: 0; background: none; color: var(--vscode-editor-foreground); }
  th, td { padding: 0.2em 1em 0.2em 0; text-align: left; vertical-align: top; overflow-wrap: break-word; }`;

let panel: WebviewPanel | undefined;

/** One page at a time, beside the code, which keeps the keyboard. */
export function showPage(title: string, markdown: string): void {
  if (!panel) {
    panel = window.createWebviewPanel(
      "patchbay.page",
      title,
      { viewColumn: ViewColumn.Beside, preserveFocus: true },
      { enableFindWidget: true },
    );
    panel.onDidDispose(() => (panel = undefined));
  }
  panel.title = title;
  panel.webview.html = `<!DOCTYPE html><html><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
    <style>${STYLE}</style></head><body>${markdownToHtml(markdown)}</body></html>`;
  const { viewColumn, activeTab } = window.tabGroups.activeTabGroup;
  const wouldCover = panel.viewColumn === viewColumn && activeTab && !(activeTab.input instanceof TabInputWebview);
  panel.reveal(wouldCover ? ViewColumn.Beside : undefined, true);
}

/** Text as Markdown that reads the same. */
export function literal(text: string): string {
  return text.replace(/[!-/:-@[-`{-~]/g, "\\$&");
}

export function codeBlock(text: string): string {
  return text.replace(/^/gm, "    ");
}
