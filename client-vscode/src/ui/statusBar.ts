/** The status bar item: the backend, who pays, today's cost and the session's unfinished changes. */

import { Disposable, StatusBarAlignment, ThemeColor, window, workspace } from "vscode";
import type { ProjectStatus } from "../protocol";
import type { Inbox } from "../runs/inbox";
import type { RunStore } from "../runs/store";
import type { Server } from "../server/server";
import { messageOf } from "./notify";
import { here } from "./place";
import { count, dollars, label } from "./text";
import { oneAtATime } from "./timing";
import { inEditorWords, PAYERS } from "./wording";

const IDLE = {
  untrusted: ["$(shield) Patchbay: restricted", "workbench.trust.manage"],
  missing: ["$(cloud-download) Patchbay: install", "patchbay.ui.install"],
  starting: ["$(loading~spin) Patchbay", "patchbay.ui.showServerLog"],
  stopped: ["$(error) Patchbay: stopped", "patchbay.ui.restart"],
} as const;

export function statusBar(server: Server, runs: RunStore, inbox: Inbox): Disposable {
  const item = window.createStatusBarItem("patchbay", StatusBarAlignment.Right, 100);
  item.name = "Patchbay";

  function draw(text: string, command: string, tooltip?: string, warn = false): void {
    const backgroundColor = warn ? new ThemeColor("statusBarItem.warningBackground") : undefined;
    Object.assign(item, { text, command, tooltip, backgroundColor }).show();
  }

  async function update(): Promise<void> {
    const [asking] = runs.asking();
    if (server.state === "running" && asking) {
      draw(
        `$(question) ${label(runs.titleOf(asking), 24)}: ${label(asking.backend, 24)} waits for you`,
        "patchbay.ui.answer",
        asking.question?.text,
        true,
      );
    } else if (server.state === "running") {
      try {
        const status = await server.call("status", { uri: here()?.toString() });
        draw(summary(status), "patchbay.ui.menu", details(status), !status.available);
      } catch (error) {
        draw("$(warning) Patchbay", "patchbay.ui.doctor", messageOf(error), true);
      }
    } else {
      const [text, command] = IDLE[server.state];
      draw(text, command);
    }
  }

  const refresh = oneAtATime(update);
  void refresh();
  return Disposable.from(
    item,
    server.onDidChange(refresh),
    inbox.onDidChange(refresh),
    window.onDidChangeActiveTextEditor((editor) => editor?.document.uri.scheme === "file" && refresh()),
    workspace.onDidSaveTextDocument(({ uri }) => uri.scheme === "file" && refresh()),
  );
}

function summary(status: ProjectStatus): string {
  const waiting = status.inbox.filter(({ needs }) => needs === "review").length;
  const parts = [
    label(status.backend ?? "no backend", 24),
    status.available ? status.auth && PAYERS[status.auth] : "not ready",
    `${dollars(status.cost_today ?? 0)} today`,
    waiting ? `${waiting} to review` : null,
    status.unfinished ? `${status.unfinished} unfinished` : null,
    status.inbox.some(({ tried }) => tried) ? "$(beaker) trying a change" : null,
  ];
  return `$(plug) ${parts.filter(Boolean).join(" · ")}`;
}

function details(status: ProjectStatus): string {
  const lines = [
    `A new conversation gets ${status.model || "the backend's default model"}`,
    inEditorWords(status.reason ?? ""),
    status.unfinished ? `${count(status.unfinished, "change")} not yet committed on your branch` : null,
  ];
  return lines.filter(Boolean).join("\n");
}
