/** Load one of the scripts in src/webview. Nothing else can run or be fetched there. */

import { randomUUID } from "node:crypto";
import { Uri, type Webview } from "vscode";

export function loadWebview(webview: Webview, extension: Uri, script: "conversation" | "finish"): void {
  const [nonce, roots] = [randomUUID(), ["dist", "media"].map((name) => Uri.joinPath(extension, name))];
  const address = (path: string) => webview.asWebviewUri(Uri.joinPath(extension, path)).toString();
  const policy = `default-src 'none'; style-src ${webview.cspSource}; script-src 'nonce-${nonce}'`;
  webview.options = { enableScripts: true, localResourceRoots: roots };
  webview.html = `<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <link rel="stylesheet" href="${address("media/webview.css")}"></head>
    <body class="${script}"><script nonce="${nonce}" src="${address(`dist/webview/${script}.js`)}"></script></body></html>`;
}
