/** The input box for prompts. Up and Down recall earlier ones, as in a shell. */

import { commands, window, type Memento } from "vscode";

const KEPT = 50;

export class Prompts {
  /** Move through the history of the box that is open. */
  recall: (step: number) => void = () => undefined;

  constructor(private readonly state: Memento) {}

  /** Undefined if the user left it. Only an `optional` prompt may be empty. */
  async ask(title: string, placeholder: string, optional = false): Promise<string | undefined> {
    const history = this.state.get<string[]>("prompts", []);
    const box = Object.assign(window.createInputBox(), { title, placeholder, ignoreFocusOut: true });
    box.prompt = history.length ? "↑ recalls earlier prompts." : undefined;
    const drafts = ["", ...history];
    let place = 0;
    this.recall = (step) => {
      drafts[place] = box.value;
      place = Math.min(Math.max(place + step, 0), history.length);
      box.value = drafts[place] ?? "";
      box.valueSelection = [box.value.length, box.value.length];
    };
    await commands.executeCommand("setContext", "patchbay.prompting", true);
    const prompt = await new Promise<string | undefined>((resolve) => {
      box.onDidAccept(() => {
        if (optional || box.value.trim()) resolve(box.value.trim());
      });
      box.onDidHide(() => resolve(undefined));
      box.show();
    });
    box.dispose();
    await commands.executeCommand("setContext", "patchbay.prompting", false);
    if (prompt) await this.state.update("prompts", [...new Set([prompt, ...history])].slice(0, KEPT));
    return prompt;
  }
}
