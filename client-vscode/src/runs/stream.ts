/** What the backends and the checks say and do, as it happens, in the Patchbay output channel. */

import { window, type OutputChannel } from "vscode";
import type { Server } from "../server/server";
import { label } from "../ui/text";
import { facts } from "./describe";
import type { RunStore } from "./store";

export function streamOutput(server: Server, runs: RunStore): OutputChannel {
  const channel = window.createOutputChannel("Patchbay");
  let speaker: string | undefined;
  let midLine = false;

  function write(id: string, text: string, wholeLine: boolean): void {
    if (midLine && (wholeLine || id !== speaker)) channel.append("\n");
    if (id !== speaker) {
      const run = runs.get(id);
      channel.appendLine(`\n── ${run ? `${run.backend}: ${label(run.prompt)}` : id}`);
      speaker = id;
    }
    channel.append(wholeLine ? `${text.trimEnd()}\n` : text);
    midLine = !wholeLine && !text.endsWith("\n");
  }

  server.onOutput(({ id, kind, text }) => write(id, kind === "tool" ? `› ${text}` : text, kind === "tool"));
  server.onStage(({ id, text }) => runs.get(id)?.hunks.length && write(id, `[${text}]`, true));
  runs.onDidUpdate(({ run, before }) => {
    if (run.status !== before?.status || run.verification?.state !== before.verification?.state)
      write(run.id, `[${facts(run)}] ${run.error ?? ""}`, true);
  });
  return channel;
}
