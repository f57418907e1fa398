/** The box below the conversation. It prompts, steers or answers, as the conversation stands. */

import type { ConversationState, FromScript, PastedImage } from "../conversation/messages";
import { Completion } from "./completion";
import { asDraft, enter, keep } from "./drafts";
import { element, fill, growingBox, post } from "./dom";
import { press } from "./turn";

const ANSWERING = {
  permission: ["Deny and Say", "Or deny it, and say why"],
  plan: ["Answer", "Or say what the plan should do differently"],
  choice: ["Answer", "Answer in your own words"],
  text: ["Answer", "Answer in your own words"],
} as const;

export class Composer {
  readonly box = growingBox({ ariaLabel: "Message to the agent" });
  readonly completion = new Completion(this.box);
  private readonly chips = element("div", { className: "chips" });
  private readonly notice = element(
    "p",
    { role: "alert", hidden: true },
    "The agent has asked something meanwhile. Send again if these words are your answer.",
  );
  private readonly kind = element(
    "select",
    {
      ariaLabel: "Edit or ask",
      title: "An edit proposes a change. A question changes nothing.",
      onchange: () => this.draw(),
    },
    element("option", { value: "edit" }, "Edit"),
    element("option", { value: "ask" }, "Ask"),
  );
  private readonly backend = chooser("backend");
  private readonly model = chooser("model");
  private readonly cost = element("span", { className: "cost", title: "The cost of this conversation" });
  private readonly stop = element(
    "button",
    { onclick: () => press("patchbay.ui.cancel", { id: this.running()?.id }) },
    "Stop",
  );
  private readonly sendButton = element("button", { className: "primary", onclick: () => this.send() });
  readonly element = element(
    "footer",
    {},
    this.completion.element,
    element(
      "div",
      { className: "box" },
      this.chips,
      this.notice,
      this.box,
      element("div", { className: "actions" }, this.kind, this.stop, this.sendButton),
    ),
    element("div", { className: "controls" }, this.backend, this.model, this.cost),
  );
  private state: ConversationState | undefined;
  private subject: string | undefined;
  private declinedSubject: string | undefined;
  /** The question that was open at the first of the words, if any. One that comes later must not take them. */
  private begunAt: string | undefined;
  private images: PastedImage[] = [];
  private readonly pasted = new Map<string | undefined, PastedImage[]>();
  private hasBegun = false;
  /** It is given back if it is not taken. */
  private onItsWay: { text: string; images: PastedImage[] } | undefined;

  constructor() {
    asDraft(this.box, "message");
    this.box.addEventListener("input", () => {
      if (this.begunAt === undefined || !this.box.value) this.begunAt = this.box.value ? this.question() : undefined;
      this.notice.hidden = true;
    });
    this.box.addEventListener("paste", (event) => void this.paste(event));
    this.box.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (this.completion.takes(event)) event.preventDefault();
      else if (event.key === "Enter" && !event.shiftKey) {
        event.preventDefault();
        this.send();
      }
    });
  }

  setState(state: ConversationState): void {
    if (state.id !== this.state?.id) this.changeOver(state.id);
    this.state = state;
    this.completion.slashCommands = state.slashCommands;
    this.draw();
  }

  /** Words that follow a first prompt at once are for the conversation that it begins. */
  private changeOver(id: string | undefined): void {
    const carried = this.hasBegun ? this.box.value : "";
    if (carried) keep(Object.assign(this.box, { value: "" }));
    enter(id);
    this.pasted.set(this.state?.id, this.images);
    [this.box.value, this.images, this.hasBegun] = [carried, this.pasted.get(id) ?? [], false];
    if (carried) keep(this.box);
  }

  setSubject(name: string | undefined): void {
    if (name === this.subject) return;
    this.subject = name;
    this.draw();
  }

  sent(isTaken: boolean): void {
    if (this.onItsWay && !isTaken) {
      this.box.value = this.onItsWay.text + this.box.value;
      this.images.unshift(...this.onItsWay.images);
      this.hasBegun = false;
      keep(this.box);
    }
    this.onItsWay = undefined;
    this.draw();
  }

  private send(): void {
    const [text, images] = [this.box.value.trim(), this.images];
    if (!(text || images.length) || this.onItsWay) return;
    this.notice.hidden = !this.question() || this.question() === this.begunAt;
    this.begunAt = this.notice.hidden ? undefined : this.question();
    if (!this.notice.hidden) return;
    const kind = this.kind.value === "ask" ? "ask" : "edit";
    post<FromScript>({
      type: "send",
      prompt: { kind, text, images, withSubject: this.subject !== this.declinedSubject },
    });
    [this.onItsWay, this.box.value, this.images] = [{ text, images }, "", []];
    this.hasBegun = !this.state?.id;
    keep(this.box);
    this.draw();
  }

  private async paste(event: ClipboardEvent): Promise<void> {
    const files = [...(event.clipboardData?.files ?? [])].filter(({ type }) => type.startsWith("image/"));
    if (files.length) event.preventDefault();
    for (const file of files) this.images.push({ name: file.name, base64: await base64Of(file) });
    this.draw();
  }

  private question(): string {
    return this.running()?.question?.id ?? "";
  }

  private running() {
    return this.state?.turns.find(({ isRunning }) => isRunning);
  }

  private draw(): void {
    const running = this.running();
    const isDeaf = Boolean(running?.isInTerminal);
    const [verb, placeholder] = running?.question
      ? ANSWERING[running.question.kind]
      : running
        ? ["Steer", isDeaf ? "Talk to this agent in its terminal" : "Tell the agent something before its next step"]
        : ["Send", `${this.kind.value === "ask" ? "Ask a question" : "Say what should change"}. @ names a file.`];
    [this.sendButton.textContent, this.box.placeholder] = [verb, placeholder];
    this.backend.textContent = this.state?.backend || "backend";
    this.model.textContent = this.state?.model || "default model";
    this.cost.textContent = this.state?.cost ?? "";
    this.stop.hidden = !running || isDeaf;
    this.sendButton.hidden = this.box.disabled = isDeaf;
    this.kind.hidden = this.backend.disabled = this.model.disabled = Boolean(running);
    const chip = (name: string, remove: () => void) =>
      element(
        "button",
        {
          className: "chip",
          ariaLabel: `Leave out ${name}`,
          title: "Leave it out",
          onclick: () => (remove(), this.draw()),
        },
        name,
        " ×",
      );
    fill(
      this.chips,
      !running &&
        this.subject !== this.declinedSubject &&
        this.subject &&
        chip(this.subject, () => (this.declinedSubject = this.subject)),
      ...this.images.map((image) => chip(image.name, () => this.images.splice(this.images.indexOf(image), 1))),
    );
  }
}

function chooser(what: "backend" | "model"): HTMLButtonElement {
  const onclick = () => post<FromScript>({ type: "choose", what });
  return element("button", { className: `quiet ${what}`, title: `The ${what} for this conversation`, onclick });
}

function base64Of(file: File): Promise<string> {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).replace(/^[^,]*,/, ""));
    reader.readAsDataURL(file);
  });
}
