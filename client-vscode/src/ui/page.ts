/** Show Markdown that a model may have written: no scripts, no HTML, no images, and only web links. */

import MarkdownIt from "markdown-it";
import { TabInputWebview, ViewColumn, window, type WebviewPanel } from "vscode";

const STYLE = `
  body { max-width: 60em; padding: 0 2em 2em; font-size: 14px; line-height: 1.6; overflow-wrap: anywhere; }
  h1 { font-size: 1.4em; } h2 { font-size: 1.15em; margin-top: 1.6em; }
  hr { border: 0; border-top: 1px solid var(--vscode-panel-border); }
  pre { padding: 1em; white-space: pre-wrap; background: var(--vscode-textCodeBlock-background); }
  pre code { padding: 0; background: none; color: var(--vscode-editor-foreground); }
  th, td { padding: 0.2em 1em 0.2em 0; text-align: left; vertical-align: top; }`;

let panel: WebviewPanel | undefined;

/** One page at a time, beside the code, which keeps the keyboard. A fence that one piece leaves open ends with it. */
export function showPage(title: string, markdown: string | string[]): void {
  if (!panel) {
    panel = window.createWebviewPanel(
      "patchbay.page",
      title,
      { viewColumn: ViewColumn.Beside, preserveFocus: true },
      { enableFindWidget: true },
    );
    panel.onDidDispose(() => (panel = undefined));
  }
  const renderer = new MarkdownIt({ html: false }).disable("image");
  renderer.validateLink = (url) => /^https?:\/\//i.test(url);
  const pieces = [markdown].flat().map((piece) => renderer.render(piece));
  panel.title = title;
  panel.webview.html = `<!DOCTYPE html><html><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
    <style>${STYLE}</style></head><body>${pieces.join("")}</body></html>`;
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
