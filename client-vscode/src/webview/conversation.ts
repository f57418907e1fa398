/** The script of the conversation view. */

import type { ConversationState, FromScript, ToScript } from "../conversation/messages";
import { Composer } from "./composer";
import { element, fill, onMessage, post } from "./dom";
import { restore } from "./drafts";
import { followLink } from "./links";
import { row, Turn } from "./turn";

const composer = new Composer();
const log = element("div", { role: "log", ariaLive: "off" });
const scroller = element("main", {}, log);
const turns = new Map<string, Turn>();
let shown: ConversationState | undefined;

function draw(state: ConversationState): void {
  composer.setState(state);
  if (state.id !== shown?.id || !turns.size) {
    turns.clear();
    fill(log, !state.turns.length && welcome(state));
  }
  shown = state;
  for (const [id, turn] of turns) {
    if (state.turns.some((card) => card.id === id)) continue;
    turn.element.remove();
    turns.delete(id);
  }
  state.turns.forEach((card, index) => {
    const turn = turns.get(card.id) ?? new Turn();
    if (!turns.has(card.id)) log.insertBefore(turn.element, log.children[index] ?? null);
    turns.set(card.id, turn);
    turn.draw(card);
  });
}

function welcome({ earlier }: ConversationState): HTMLElement {
  return element(
    "div",
    { className: "welcome" },
    element("p", {}, "The agent works in a private copy of your project. Nothing changes until you accept it."),
    earlier.length > 0 && element("h3", {}, "Earlier conversations"),
    element("div", { className: "rows" }, ...earlier.map(row)),
  );
}

function receive(message: ToScript): void {
  switch (message.type) {
    case "state":
      return draw(message.state);
    case "steps":
      message.steps.forEach((step) => turns.get(message.run)?.stream.add(step));
      // The last ones may come after the run's end, by when they are folded away.
      return shown?.turns.filter(({ id }) => id === message.run).forEach((card) => turns.get(card.id)?.draw(card));
    case "stage":
      return turns.get(message.run)?.stage.replaceChildren(message.text);
    case "subject":
      return composer.setSubject(message.name);
    case "paths":
      return composer.completion.offerPaths(message.query, message.paths);
    case "drafts":
      return restore(message.conversation, message.texts);
    case "sent":
      return composer.sent(message.isTaken);
    case "focus":
      // Not on one of a question's buttons, which a stray key would press.
      return (log.querySelector<HTMLElement>(".question:has(button)") ?? composer.box).focus();
  }
}

document.body.append(scroller, composer.element);
log.addEventListener("click", followLink);
onMessage(receive);
post<FromScript>({ type: "ready" });
