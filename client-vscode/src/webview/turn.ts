/** One turn of the conversation. */

import type { Button, FromScript, TurnCard } from "../conversation/messages";
import { asDraft } from "./drafts";
import { element, fill, growingBox, markdown, post } from "./dom";
import { withLinks } from "./links";
import { Stream } from "./stream";

const AN_ASIDE = 300; // Characters.
const TODO_MARKS = { pending: "○", in_progress: "◐", completed: "●" };
const NOTE_MARKS: Record<string, string> = { pass: "✓", error: "✕", warning: "!", history: "↻", sync: "…" };
const WANTS = {
  permission: "needs a permission",
  choice: "asks",
  text: "asks",
  plan: "has a plan for you to edit",
};

export class Turn {
  readonly stream = new Stream();
  readonly stage = element("div", { className: "stage", role: "status" }, "Starting");
  private readonly story = element("div");
  private readonly question = element("div");
  private readonly outcome = element("div");
  readonly element = element("article", {}, this.story, this.question, this.outcome);
  private readonly drawn = new Map<HTMLElement, string>();

  /** A part is drawn again only if it has changed, so that typing, focus and a selection in it stay. */
  draw(card: TurnCard): void {
    const { id, isRunning, prompt, remarks, words, question, todo, notes, files, buttons, facts, canRewindTo } = card;
    const rewind = element(
      "button",
      { className: "quiet", onclick: () => press("patchbay.ui.rewindTo", { id }) },
      "Rewind to Here",
    );
    this.renew(this.story, [prompt, isRunning || [remarks, words, this.stream.tools]], () => [
      element("div", { className: "said" }, prompt),
      ...(isRunning ? [this.stream.element] : this.told(card)),
    ]);
    this.renew(this.question, question, () => (question ? [questionBox(question)] : []));
    this.renew(this.outcome, [todo, notes, card.failure, files, buttons, facts, canRewindTo], () => [
      element(
        "ul",
        { className: "todo", ariaLabel: "To do" },
        ...todo.map(({ text, status }) => marked("li", status, TODO_MARKS[status], text)),
      ),
      element("div", { className: "rows" }, ...files.map(row)),
      ...notes.map(({ level, text, command }) =>
        Object.assign(marked("button", `note ${level}`, NOTE_MARKS[level] ?? "•", text), {
          onclick: () => press(command, { id }),
        }),
      ),
      ...(card.failure && !isRunning ? [element("pre", { className: "check" }, ...withLinks(card.failure))] : []),
      element("div", { className: "buttons" }, ...buttons.map(button)),
      isRunning && !question ? this.stage : element("div", { className: "facts" }, facts, canRewindTo && rewind),
    ]);
  }

  /** Once it is over, the record is the truth, and the steps are folded away. */
  private told({ remarks, words }: TurnCard): HTMLElement[] {
    const { tools, said } = this.stream;
    const open = said - words.length > Math.max(AN_ASIDE, words.length); // The answer came before a last tool.
    const summary = element("summary", {}, `${tools} step${tools === 1 ? "" : "s"}`);
    return [
      ...(tools
        ? [element("details", { open }, summary, this.stream.element)]
        : words || !this.stream.element.hasChildNodes()
          ? []
          : [this.stream.element]),
      ...remarks.map(({ speaker, text }) =>
        speaker === "user" ? element("div", { className: "said" }, text) : markdown(text),
      ),
      markdown(words),
    ];
  }

  private renew(part: HTMLElement, facts: unknown, children: () => HTMLElement[]): void {
    const key = JSON.stringify(facts);
    if (this.drawn.get(part) !== key) fill(part, ...children());
    this.drawn.set(part, key);
  }
}

function questionBox({
  id,
  run,
  backend,
  kind,
  text,
  options,
  several,
}: NonNullable<TurnCard["question"]>): HTMLElement {
  const plan = kind === "plan" ? growingBox({ value: text, ariaLabel: "The plan" }) : undefined;
  if (plan) asDraft(plan, `plan/${run}/${id}`);
  const answer = (option: string) =>
    press("patchbay.answer", { id: run, question: id, option, text: option === "approve" ? plan?.value : undefined });
  const buttons = options.map(({ id: option, label }, index) =>
    element("button", { className: index || kind === "choice" ? "" : "primary", onclick: () => answer(option) }, label),
  );
  return element(
    "section",
    { className: "question", role: "group", ariaLabel: `${backend} ${WANTS[kind]}`, tabIndex: -1 },
    element("h3", {}, `${backend} ${WANTS[kind]}`),
    plan ?? (kind === "permission" ? element("pre", {}, text) : markdown(text)),
    ...(several
      ? checkList(options, (text) => press("patchbay.answer", { id: run, question: id, text }))
      : [element("div", { className: "buttons" }, ...buttons)]),
  );
}

function checkList(options: { label: string }[], answer: (labels: string) => void): HTMLElement[] {
  const chosen = () => boxes.filter(({ checked }) => checked).map(({ value }) => value);
  const onclick = () => answer(chosen().join(", "));
  const send = element("button", { className: "primary", disabled: true, onclick }, "Take These");
  const boxes: HTMLInputElement[] = options.map(({ label }) =>
    element("input", { type: "checkbox", value: label, onchange: () => (send.disabled = !chosen().length) }),
  );
  return [
    ...boxes.map((box) => element("div", {}, element("label", {}, box, ` ${box.value}`))),
    element("div", { className: "buttons" }, send),
  ];
}

function marked<Tag extends "li" | "button">(tag: Tag, className: string, mark: string, text: string): HTMLElement {
  const made = element(
    tag,
    {},
    element("span", { className: "mark", ariaHidden: "true" }, mark),
    element("span", {}, text),
  );
  made.className = className;
  return made;
}

function button({ title, command, argument, isPrimary }: Button): HTMLElement {
  return element("button", { className: isPrimary ? "primary" : "", onclick: () => press(command, argument) }, title);
}

export function row({ title, detail, command, argument }: Button): HTMLElement {
  const parts = [element("span", {}, title), element("span", { className: "detail" }, detail)];
  return element("button", { className: "row", title, onclick: () => press(command, argument) }, ...parts);
}

export function press(command: string, argument?: unknown): void {
  post<FromScript>({ type: "press", command, argument });
}
