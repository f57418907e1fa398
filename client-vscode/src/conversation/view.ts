/** The conversation in the side bar. This side knows the runs; the script in src/webview only draws. */

import { commands, Disposable, Uri, window, type ExtensionContext, type WebviewView } from "vscode";
import { askModel, pickBackend } from "../commands/choices";
import { awaitsReview, type Run } from "../protocol";
import type { LineComments } from "../review/comments";
import type { ProposalFiles } from "../review/files";
import { conversationFacts } from "../runs/describe";
import type { RunStore } from "../runs/store";
import type { Server } from "../server/server";
import { report } from "../ui/notify";
import { folderHere, here } from "../ui/place";
import { describeSubject, subjectEditor, type Subjects } from "../ui/subject";
import { dollars, label } from "../ui/text";
import { loadWebview } from "../ui/webview";
import { PAYERS } from "../ui/wording";
import { cardOf } from "./cards";
import type { Drafts } from "./drafts";
import type { Button, FromScript, Prompt, ToScript } from "./messages";
import { findPaths, openPlace } from "./paths";
import { Steps } from "./steps";

const VIEW = "patchbay.conversation";
const EARLIER_SHOWN = 5;

export class ConversationView {
  private readonly steps: Steps;
  private readonly stages = new Map<string, string>();
  private view: WebviewView | undefined;
  private isScriptReady = false;
  private wantsFocus = false;
  /** Undefined until the first prompt of a new one. */
  private id: string | undefined;
  /** For its next turns, where that is not what it has had so far. */
  private chosen: { backend?: string; model?: string } = {};
  /** What a new conversation would get, and those that could be continued instead. */
  private fresh = { backend: "", model: "", earlier: [] as Button[] };

  constructor(
    private readonly context: ExtensionContext,
    private readonly server: Server,
    private readonly runs: RunStore,
    private readonly files: ProposalFiles,
    private readonly subjects: Subjects,
    private readonly drafts: Drafts,
    private readonly comments: LineComments,
  ) {
    this.steps = new Steps(server, runs);
  }

  register(): Disposable {
    const options = { webviewOptions: { retainContextWhenHidden: true } };
    return Disposable.from(
      window.registerWebviewViewProvider(VIEW, { resolveWebviewView: (view) => this.attach(view) }, options),
      window.onDidChangeActiveTextEditor(() => this.drawSubject()),
      window.onDidChangeTextEditorSelection(() => this.drawSubject()),
      this.steps.onBatch(({ run, steps }) => this.isInIt(run) && this.post({ type: "steps", run, steps })),
      this.server.onStage(({ id, text }) => {
        this.stages.set(id, text);
        if (this.isInIt(id)) this.post({ type: "stage", run: id, text });
      }),
      this.server.onDidChange(() => this.loadFresh()),
      this.runs.onDidLoad(() => this.loadDrafts()),
      this.runs.onDidLoad(() => {
        const last = this.runs
          .list()
          .find((run) => run.conversation === this.context.workspaceState.get("conversation"));
        if (last && !this.id) this.select(last).catch(report);
      }),
      // It turns to no run that the user has not just started here: the words in the box would go to another agent.
      this.server.onDidStart((reply) => {
        const run = this.runs.get(reply.id) ?? reply;
        if (run.conversation === this.id) this.chosen = {}; // The conversation has it now, until a hand-over.
        (run.kind === "ask" ? this.show(run) : this.select(run)).catch(report);
      }),
      this.runs.onDidUpdate(({ run }) => this.isInIt(run.parent ?? run.id) && this.draw()),
    );
  }

  /** Bring that run's conversation into sight. Only on the user's command, as it covers another view. */
  async show(run: Run): Promise<void> {
    await this.select(run.parent ? await this.runs.fetch(run.parent) : run);
    if (!this.view?.visible) await commands.executeCommand(`${VIEW}.focus`, { preserveFocus: true });
  }

  async focus(): Promise<void> {
    this.wantsFocus = !this.isScriptReady;
    await commands.executeCommand(`${VIEW}.focus`);
    this.post({ type: "focus" });
  }

  async startAnew(): Promise<void> {
    this.enter(undefined);
    await Promise.all([this.loadFresh(), this.focus()]);
  }

  isShowing(run: Run): boolean {
    return this.view?.visible === true && this.isInIt(run.parent ?? run.id);
  }

  lastRun(): Run | undefined {
    return this.turns().at(-1);
  }

  /** The backend and the model that the user has picked under the box, if that is the run's conversation. */
  choiceFor(run: Run): { backend?: string; model?: string } {
    return run.conversation === this.id ? this.chosen : {};
  }

  private async select(run: Run): Promise<void> {
    if (run.conversation === this.id) return this.draw();
    this.enter(run.conversation);
    if (run.id === run.conversation && run.status === "running") return;
    await this.runs.turnsOf(run);
    this.draw();
  }

  private enter(id: string | undefined): void {
    [this.id, this.chosen] = [id, {}];
    void this.context.workspaceState.update("conversation", id);
    this.drawAll();
  }

  private attach(view: WebviewView): void {
    this.view = view;
    view.onDidDispose(() => ([this.view, this.isScriptReady] = [undefined, false]));
    view.webview.onDidReceiveMessage((message: FromScript) => this.receive(message).catch(report));
    loadWebview(view.webview, this.context.extensionUri, "conversation");
  }

  private async receive(message: FromScript): Promise<unknown> {
    switch (message.type) {
      case "ready":
        this.isScriptReady = true;
        this.drawAll();
        if (this.wantsFocus) this.post({ type: "focus" });
        return this.loadFresh();
      case "press":
        return message.command.startsWith("patchbay.") && commands.executeCommand(message.command, message.argument);
      case "choose":
        return this.choose(message.what);
      case "draft":
        return this.drafts.keep(message.conversation, message.name, message.text);
      case "open":
        return openPlace(this.root(), message.address, this.lastRun());
      case "findPaths": {
        const root = this.root();
        return this.post({
          type: "paths",
          query: message.query,
          paths: root ? await findPaths(root, message.query) : [],
        });
      }
      case "send":
        return this.post({
          type: "sent",
          isTaken: await this.send(message.prompt).catch((error) => (report(error), false)),
        });
    }
  }

  private root(): Uri | undefined {
    const project = this.lastRun()?.project;
    return project ? Uri.file(project) : folderHere();
  }

  private loadDrafts(): void {
    const conversation = this.id;
    if (!this.isScriptReady || this.server.state !== "running") return;
    this.drafts.of(conversation).then((texts) => this.post({ type: "drafts", conversation, texts }), report);
  }

  /** The words answer an open question, else steer a running agent, else are the next turn. */
  private async send({ kind, text, images, withSubject }: Prompt): Promise<boolean> {
    const running = this.turns().find(({ status }) => status === "running");
    const attached = await Promise.all(
      images.map(({ name, base64 }) => this.subjects.keep(name, Buffer.from(base64, "base64"))),
    );
    if (running) {
      const { id, question } = this.asking(running) ?? running;
      const attach = attached.map(String);
      if (!question || attach.length) return !(await this.server.call("steer", { id, text, attach })).error;
      const option = question.kind === "plan" ? "reject" : undefined; // Words alone would become the plan.
      return !(await this.server.call("answer", { id, question: question.id, option, text })).error;
    }
    const editor = withSubject ? subjectEditor() : undefined;
    this.subjects.check(kind, editor);
    const where = {
      ...(await this.subjects.argument(editor, attached)),
      ...(this.id && !editor && { uri: undefined }),
    };
    await Promise.all(this.turns().map(({ id }) => this.files.flush(id)));
    const commented = this.turns().find((run) => awaitsReview(run) && this.comments.of(run.id).length);
    const prompt = [text, ...this.comments.inWords(commented?.id)].join("\n\n");
    await this.server.call(kind, { ...where, ...this.chosen, prompt, conversation: this.id, at_hand: true });
    if (commented) this.comments.forget(commented.id);
    return true;
  }

  private async choose(what: "backend" | "model"): Promise<void> {
    const { backend, model } = this.agent();
    const value = await (what === "model"
      ? askModel(model)
      : pickBackend(this.server, "Which backend, for this conversation?", backend));
    if (value === undefined) return;
    this.chosen = what === "backend" ? { backend: value } : { backend, model: value || undefined };
    this.draw();
    await this.focus();
  }

  private agent(): { backend: string; model: string } {
    const { backend = "", model } = this.chosen.backend ? this.chosen : (this.lastRun() ?? this.fresh);
    return { backend, model: model ?? "" };
  }

  private async loadFresh(): Promise<void> {
    if (!this.view || this.server.state !== "running") return;
    const uri = here()?.toString();
    const replies = Promise.all([
      this.server.call("status", { uri }),
      this.server.call("conversations", { uri, limit: EARLIER_SHOWN }),
    ]);
    const [status, earlier = []] = await replies.catch(() => []); // The status bar says what is wrong.
    this.fresh = {
      backend: status?.backend ?? "",
      model: status?.model ?? "",
      earlier: earlier.map((each) => ({
        title: label(each.title),
        detail: conversationFacts(each),
        command: "patchbay.ui.showConversation",
        argument: { id: each.runs.at(-1) },
      })),
    };
    this.draw();
  }

  private drawAll(): void {
    this.draw();
    this.drawSubject();
    this.loadDrafts();
    for (const { id } of this.turns()) {
      this.post({ type: "steps", run: id, steps: this.steps.of(id) });
      this.post({ type: "stage", run: id, text: this.stages.get(id) ?? "Starting" });
    }
  }

  private draw(): void {
    if (!this.view) return;
    const [turns, agent] = [this.turns(), this.agent()];
    const [cost, auth] = [this.runs.costOf(this.id ?? ""), this.chosen.backend ? null : this.lastRun()?.auth];
    const knowing = [...[...turns].reverse(), ...this.runs.list()].find(
      (run) => run.backend === agent.backend && run.slash_commands.length,
    );
    const state = {
      ...agent,
      id: this.id,
      turns: turns.map((run) => cardOf(run, this.asking(run), run === turns.at(-1))),
      earlier: this.fresh.earlier,
      slashCommands: knowing?.slash_commands ?? [],
      cost: [auth && PAYERS[auth], cost && dollars(cost)].filter(Boolean).join(" · "),
    };
    this.post({ type: "state", state });
  }

  private drawSubject(): void {
    if (!this.view) return;
    const editor = subjectEditor();
    this.post({ type: "subject", name: editor && describeSubject(editor) });
  }

  private asking(run: Run): Run | undefined {
    return this.runs.asking().find(({ id, parent }) => (parent ?? id) === run.id);
  }

  private turns(): Run[] {
    return this.id ? this.runs.knownTurns(this.id) : [];
  }

  private isInIt(run: string): boolean {
    return this.id !== undefined && this.runs.get(run)?.conversation === this.id;
  }

  private post(message: ToScript): void {
    if (this.isScriptReady) void this.view?.webview.postMessage(message);
  }
}
