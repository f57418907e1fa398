/** The script of the Finish Session page. */

import type { FinishChoices, FinishPreview, FromScript, ToScript } from "../finish/messages";
import type { PlannedCommit, Remedy } from "../generated";
import { count } from "../ui/text";
import { element, fill, growingBox, onMessage, post } from "./dom";

const PATCH_LINES = 2000;
const CHECK_LINES = 15;
const choices: FinishChoices = { squash: false, include_mine: false, leave_out: [], messages: {} };
const page = element("main");
const finish = element("button", { className: "primary", id: "finish", onclick: () => ask("finish") });
const [stage, output] = [element("p", { role: "status" }), element("pre", { className: "check" })];
let drawn = "";

function ask(type: "preview" | "finish" | "save" | Remedy): void {
  finish.disabled = true;
  const given = choices.squash ? { messages: {} } : { message: undefined };
  const what = typeof type === "string" ? { type } : { type: "remedy" as const, remedy: type };
  post<FromScript>({ ...what, choices: { ...choices, ...given } });
}

/** One that changes what would be committed is previewed first. */
function take(remedy: Remedy): void {
  const { add, omit, force, check } = remedy.argument as Partial<FinishChoices> & { force?: boolean; check?: string };
  if (force || check || !(add ?? omit)) return ask(remedy);
  Object.assign(choices, { add, omit });
  ask("preview");
}

function destination({ commits }: FinishPreview): HTMLElement {
  const select = element(
    "select",
    { id: "destination", ariaLabel: "Commit as" },
    element("option", { value: "" }, "New commits"),
    element("option", { value: "amend" }, "Amend the last commit"),
    ...commits.map(({ id, subject }) => element("option", { value: id }, `Fixup for ${id.slice(0, 7)} ${subject}`)),
  );
  select.value = choices.amend ? "amend" : (choices.fixup ?? "");
  select.onchange = () => {
    choices.amend = select.value === "amend";
    choices.fixup = choices.amend ? undefined : select.value || undefined;
    ask("preview");
  };
  return select;
}

function receive(message: ToScript): void {
  if (message.type === "stale") return ask("preview");
  if (message.type === "preview") return draw(message.preview);
  stage.textContent = message.stage ?? stage.textContent;
  output.textContent = `${output.textContent}${message.output ?? ""}`.split("\n").slice(-CHECK_LINES).join("\n");
}

function draw(preview: FinishPreview): void {
  const { project, runs, planned, problems, needsMine, needsSaving } = preview;
  const isHeld = (id: string) => runs.some((run) => run.id === id);
  choices.leave_out = choices.leave_out.filter(isHeld);
  choices.messages = Object.fromEntries(Object.entries(choices.messages).filter(([id]) => isHeld(id)));
  finish.disabled = !planned.length && problems.length === runs.length;
  stage.textContent = output.textContent = "";
  if (drawn === (drawn = JSON.stringify([preview, choices.amend]))) return;
  const making = choices.amend ? "Amend the last commit" : `Make ${count(planned.length, "commit")}`;
  finish.textContent = planned.length ? making : "Finish without a commit";
  const focused = document.activeElement?.id;
  fill(
    page,
    element("h1", {}, `Finish the session${project && ` in ${project}`}`),
    !runs.length && !problems.length && element("p", {}, "Nothing is waiting to be committed."),
    ...runs.map(({ id, title, note }) =>
      checkbox(id, title, note, !choices.leave_out.includes(id), (isIn) => {
        choices.leave_out = isIn ? choices.leave_out.filter((other) => other !== id) : [...choices.leave_out, id];
      }),
    ),
    ...problems.flatMap(({ text, remedies }) => [
      element("p", { className: "problem" }, text),
      element(
        "div",
        { className: "buttons" },
        ...remedies.map((each) => element("button", { onclick: () => take(each) }, each.title)),
      ),
    ]),
    element(
      "div",
      { className: "options" },
      runs.length > 0 && destination(preview),
      runs.length > 1 && checkbox("squash", "One commit for all", "", choices.squash, (is) => (choices.squash = is)),
      (needsMine || choices.include_mine) &&
        checkbox(
          "mine",
          "Include My Lines",
          "that the change rests on",
          choices.include_mine,
          (is) => (choices.include_mine = is),
        ),
    ),
    element(
      "div",
      { className: "buttons" },
      runs.length > 0 && finish,
      needsSaving && element("button", { onclick: () => ask("save") }, "Save All"),
    ),
    stage,
    output,
    ...planned.map(commit),
  );
  document.getElementById(focused ?? "")?.focus();
}

function checkbox(id: string, title: string, note: string, checked: boolean, set: (is: boolean) => void): HTMLElement {
  const box = element("input", { id, type: "checkbox", checked });
  box.onchange = () => {
    set(box.checked);
    ask("preview");
  };
  return element("label", {}, box, element("span", {}, title), element("span", { className: "detail" }, note));
}

/** One with no run holds the user's own lines, and takes its message from the next. */
function commit({ runs: [run], message, patch }: PlannedCommit, index: number): HTMLElement {
  const edited = choices.squash ? choices.message : choices.messages[run ?? ""];
  const box = growingBox({
    id: `message-${index}`,
    value: edited ?? message,
    readOnly: !run,
    ariaLabel: `Message of commit ${index + 1}`,
  });
  box.oninput = () => (choices.squash ? (choices.message = box.value) : (choices.messages[run ?? ""] = box.value));
  const lines = patch.split("\n").filter((line) => !/^(diff --git|index) /.test(line));
  const kind = (line: string) =>
    /^(@@|--- |\+\+\+ )/.test(line) ? "detail" : ({ "+": "added", "-": "removed" }[line.charAt(0)] ?? "");
  return element(
    "section",
    { className: "commit" },
    element("h2", {}, `Commit ${index + 1}${run ? "" : ": your own lines"}`),
    box,
    element(
      "pre",
      { className: "patch", tabIndex: 0 },
      ...lines.slice(0, PATCH_LINES).map((line) => element("div", { className: kind(line) }, line)),
    ),
    lines.length > PATCH_LINES &&
      element("p", { className: "detail" }, `and ${count(lines.length - PATCH_LINES, "more line")}`),
  );
}

document.body.append(page);
onMessage(receive);
ask("preview");
