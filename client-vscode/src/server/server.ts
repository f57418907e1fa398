/** The server's life: find it, start it once the workspace is trusted, and call it. */

import * as path from "node:path";
import { commands, EventEmitter, window, workspace, type ExtensionContext } from "vscode";
import {
  DidChangeConfigurationNotification,
  ExecuteCommandRequest,
  State,
  type LanguageClient,
} from "vscode-languageclient/node";
import type { FileSides, HunkPlace, OutputEvent, Replies, Run, StageEvent } from "../protocol";
import { notify, Problem, report } from "../ui/notify";
import { createClient } from "./client";
import { chosenSettings } from "./configuration";
import { Environment } from "./environment";
import { Keys } from "./keys";
import { locate } from "./locate";
import { Saving } from "./saving";

export type ServerState = "untrusted" | "missing" | "starting" | "running" | "stopped";

/** The replies to the server's requests of its own. */
interface Answers {
  contents: FileSides;
  places: HunkPlace[];
  conflicts: number[];
  teamInputs: Record<string, string | null>;
}

const CALM = 60_000; // Milliseconds. A server that dies twice within them is not started a third time.

export const OFFER = new Problem(
  "Patchbay needs its server. Install it into the extension's own Python environment? Its libraries come from PyPI.",
  { Install: ["patchbay.ui.install"] },
);
const UNTRUSTED = new Problem("Patchbay runs agents on your code, so it waits until you trust this workspace.", {
  "Manage Workspace Trust": ["workbench.trust.manage"],
});
const STOPPED = new Problem("Patchbay's server is not running.", {
  Restart: ["patchbay.ui.restart"],
  "Show Log": ["patchbay.ui.showServerLog"],
});

const STARTING = /\.(edit|ask|race|team|refine|steer)$/;

const PATIENCE = 30_000; // Milliseconds.

function takesItsTime(command: string, { wait }: { wait?: boolean }): boolean {
  return wait === true || ["doctor", "finishSession", "listBackends"].includes(command);
}

export class Server {
  private readonly changes = new EventEmitter<void>();
  private readonly runs = new EventEmitter<Run>();
  private readonly outputs = new EventEmitter<OutputEvent>();
  private readonly stages = new EventEmitter<StageEvent>();
  /** Its state, or something else that `patchbay.status` reports. */
  readonly onDidChange = this.changes.event;
  readonly onRun = this.runs.event;
  readonly onOutput = this.outputs.event;
  readonly onStage = this.stages.event;
  readonly log = window.createOutputChannel("Patchbay Server", { log: true });
  readonly keys: Keys;
  state: ServerState = "starting";
  program = "";

  private readonly environment: Environment;
  private readonly saving = new Saving();
  private readonly starts = new EventEmitter<Run>();
  /** The user has just started it, in this window. */
  readonly onDidStart = this.starts.event;
  private client: LanguageClient | undefined;
  private frozen: LanguageClient | undefined;
  private transition: Promise<void> = Promise.resolve();
  private keyChange: Promise<void> = Promise.resolve();
  private keysInUse: Record<string, string> = {};
  private readonly running = new Set<string>();
  private lastDeath = 0;
  private installation: Promise<boolean> | undefined;

  constructor(private readonly context: ExtensionContext) {
    this.environment = new Environment(context, this.log);
    this.keys = new Keys(context);
    context.subscriptions.push(
      this.log,
      this.keys.onDidChange(() => (this.keyChange = this.keyChange.then(() => this.followKeys()).catch(report))),
      workspace.onDidGrantWorkspaceTrust(() => this.restart()),
      workspace.onDidChangeConfiguration((event) => {
        if (event.affectsConfiguration("patchbay.serverPath")) void this.restart();
        else if (event.affectsConfiguration("patchbay")) this.sendSettings().catch(report);
      }),
    );
  }

  /** Restarts queue up, so that there is never more than one server. */
  restart(): Promise<void> {
    this.transition = this.transition
      .then(() => this.stop())
      .then(() => this.start())
      .catch((error: unknown) => {
        this.enter("stopped");
        report(error);
      });
    return this.transition;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error: unknown) => this.log.warn(String(error)));
  }

  async install(): Promise<void> {
    if (!workspace.isTrusted) throw UNTRUSTED;
    if (!this.environment.program()) {
      this.installation ??= this.environment.install().finally(() => (this.installation = undefined));
      if (!(await this.installation)) return;
    }
    if (this.state !== "running") await this.restart();
  }

  /** Throws the reason if nothing can run. Commands ask first, so that nobody types a prompt in vain. */
  async ready(): Promise<LanguageClient> {
    await this.transition;
    if (this.client && this.state !== "stopped") return this.client;
    throw this.state === "untrusted" ? UNTRUSTED : this.state === "missing" ? OFFER : STOPPED;
  }

  async call<Name extends keyof Replies>(name: Name, argument: object = {}): Promise<Replies[Name]> {
    const client = await this.ready();
    const params = { command: `patchbay.${name}`, arguments: [argument] };
    const overdue = takesItsTime(name, argument) ? undefined : setTimeout(() => this.tellIsFrozen(client), PATIENCE);
    const reply = (await client
      .sendRequest(ExecuteCommandRequest.type, params)
      .catch((error: Error) => {
        throw client.isRunning() && !error.message.includes("EPIPE") ? error : STOPPED;
      })
      .finally(() => clearTimeout(overdue))) as Replies[Name];
    if (name === "finishSession" || name === "trust") this.changes.fire();
    this.noteStart(params.command, argument, reply);
    return reply;
  }

  private tellIsFrozen(client: LanguageClient): void {
    if (this.frozen !== (this.frozen = client))
      notify("warning", "Patchbay's server does not answer.", STOPPED.buttons);
  }

  private noteStart(command: string, { wait }: { wait?: boolean }, reply: unknown): void {
    const run = reply as Run | undefined;
    if (!STARTING.test(command) || wait || !run || run.parent) return;
    if (run.status === "running") this.running.add(run.id);
    this.starts.fire(run);
  }

  async request<Name extends keyof Answers>(name: Name, params: object): Promise<Answers[Name]> {
    return (await this.ready()).sendRequest(`patchbay/${name}`, params);
  }

  private async start(): Promise<void> {
    if (!workspace.isTrusted) return this.enter("untrusted");
    const found = locate(this.environment.program());
    if (!found) return this.enter("missing");
    this.log.info(`Starting ${found.program}, from ${found.source}.`);
    this.enter("starting");
    this.context.environmentVariableCollection.append("PATH", path.delimiter + path.dirname(found.program));
    [this.program, this.keysInUse] = [found.program, await this.keys.read()];
    const client = createClient(found.program, this.keysInUse, this.log, this.saving, (...call) =>
      this.noteStart(...call),
    );
    this.client = client;
    client.onNotification("patchbay/output", (output: OutputEvent) => this.outputs.fire(output));
    client.onNotification("patchbay/stage", (stage: StageEvent) => this.stages.fire(stage));
    client.onNotification("patchbay/run", (run: Run) => {
      if (client !== this.client) return; // It is being stopped. The next server will tell what became of the run.
      if (run.status !== "running") this.running.delete(run.id);
      void this.saving.settle(run).catch(report);
      this.runs.fire(run);
    });
    client.onDidChangeState(({ newState }) => {
      if (client !== this.client) return;
      const hasDied = this.state === "running" && newState === State.Stopped;
      this.enter(newState === State.Running ? "running" : newState === State.Starting ? "starting" : "stopped");
      if (hasDied) this.afterDeath();
    });
    await client.start();
  }

  private afterDeath(): void {
    const isAgain = Date.now() - this.lastDeath < CALM;
    this.lastDeath = Date.now();
    if (isAgain) return notify("error", "Patchbay's server has ended unexpectedly again.", STOPPED.buttons);
    notify("warning", "Patchbay's server ended unexpectedly, and is being started again.", {
      "Show Log": ["patchbay.ui.showServerLog"],
    });
    void this.restart();
  }

  /** A key that is gone is not used for another moment, so this window's runs end with it. */
  private async followKeys(): Promise<void> {
    await this.transition;
    const [now, used] = [await this.keys.read(), Object.entries(this.keysInUse)];
    const isWithdrawn = used.some(([name, key]) => now[name] !== key);
    if (!isWithdrawn && used.length === Object.keys(now).length) return;
    if (isWithdrawn && this.state === "running") {
      for (const { id, status } of await this.call("runs", { limit: 100 })) {
        if (status === "running" && this.running.has(id)) await this.call("cancel", { id, wait: true });
      }
    }
    await this.restart();
  }

  private async sendSettings(): Promise<void> {
    if (this.state !== "running") return;
    const settings = { patchbay: chosenSettings() };
    await this.client?.sendNotification(DidChangeConfigurationNotification.type, { settings });
    this.changes.fire();
  }

  private enter(state: ServerState): void {
    this.state = state;
    void commands.executeCommand("setContext", "patchbay.server", state);
    this.changes.fire();
  }
}
