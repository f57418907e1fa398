/** A proposal's tabs: open them, know which one is in front, and close them once it is decided. */

import {
  commands,
  Disposable,
  EventEmitter,
  Range,
  TabInputText,
  TabInputTextDiff,
  Uri,
  ViewColumn,
  window,
  type Memento,
  type Tab,
  type TextDocumentShowOptions,
} from "vscode";
import { awaitsReview, type Run } from "../protocol";
import { openingWords } from "../runs/describe";
import type { RunStore } from "../runs/store";
import { report } from "../ui/notify";
import { setReviewedProject } from "../ui/place";
import { label } from "../ui/text";
import type { ProposalFiles } from "./files";
import { isSmall } from "./inFile";
import { formerPath, isPicture, pathsOf, sideOf, sideUri, spans, undecidedFirst } from "./sides";

const TITLES_KEPT = 20;
/** VS Code reads every file of a multi-file diff before it draws the first. */
const FILES_AT_ONCE = 30;

/** The input of a multi-file diff's tab, whose class VS Code has not yet made public. */
interface MultiDiff {
  textDiffs?: { modified: Uri }[];
}

export class Review {
  private readonly restorations = new EventEmitter<Run>();
  /** Its review was open before the window was reloaded. */
  readonly onDidLose = this.restorations.event;
  /** The runs that are compared with the turn before them, so that only what is new stands out. */
  private readonly onlyNew = new Set<string>();
  /** By run: the revision that the user has looked at. A repair may have replaced it since. */
  private readonly seen = new Map<string, number>();
  private inFront: string | undefined;
  /** The run that the user is deciding from inside its review. */
  private leaving: string | undefined;

  constructor(
    private readonly runs: RunStore,
    private readonly files: ProposalFiles,
    private readonly state: Memento,
  ) {}

  watch(): Disposable {
    const mark = () => {
      const run = this.runs.get(this.activeRun() ?? "");
      setReviewedProject(run && Uri.file(run.project));
      const hasEntered = this.inFront !== (this.inFront = run?.id);
      // The list of files in a multi-file diff does not follow a repair.
      if (run && hasEntered && window.tabGroups.activeTabGroup.activeTab?.input instanceof TabInputTextDiff)
        this.saw(run);
      const reviewing = run !== undefined && !run.parent && awaitsReview(run);
      void commands.executeCommand("setContext", "patchbay.reviewing", reviewing);
      void commands.executeCommand("setContext", "patchbay.isSmall", reviewing && isSmall(run));
    };
    mark();
    const loaded = this.runs.onDidLoad(() => {
      loaded.dispose();
      this.restore().catch(report);
    });
    return Disposable.from(
      loaded,
      window.tabGroups.onDidChangeTabs(mark),
      window.tabGroups.onDidChangeTabGroups(mark),
      this.runs.onDidChange(mark),
      this.runs.onDidUpdate(({ run, before }) => {
        const hasChanged = run.status !== before?.status || awaitsReview(before);
        if (hasChanged && !awaitsReview(run)) this.close(run).catch(report);
      }),
    );
  }

  /** Its first file, beside whatever has the keyboard. VS Code cannot open a multi-file diff without the focus. */
  async offer(run: Run): Promise<void> {
    const [path] = pathsOf(run);
    const isReviewed = (id: string) => id !== run.refines && awaitsReview(this.runs.get(id) ?? run);
    if (!path || this.visibleRuns().some(isReviewed)) return;
    const viewColumn = window.tabGroups.activeTabGroup.activeTab ? ViewColumn.Beside : ViewColumn.Active;
    await this.openFile(run, path, spans(run, path)[0]?.start ?? 0, { viewColumn, preserveFocus: true });
  }

  /** Its files one below the other, the undecided first. It takes the keyboard, so only the user's command may call it. */
  async open(run: Run, onlyNew = this.onlyNew.has(run.id)): Promise<void> {
    const paths = onlyNew ? await this.pathsWithNews(run) : undecidedFirst(run);
    this.onlyNew[onlyNew && paths.length ? "add" : "delete"](run.id);
    const name = run.parent ? run.backend : openingWords(run);
    const all = paths.length ? paths : pathsOf(run);
    const part = all.length > FILES_AT_ONCE ? `Next ${FILES_AT_ONCE} of ${all.length}: ` : "";
    const title = `${part}${this.showsOnlyNew(run) ? "New in: " : ""}${label(name, 32)} #${run.id.slice(-4)}`;
    const files = all.slice(0, FILES_AT_ONCE).map((path) => {
      const [before, after] = this.sidesOf(run, path);
      const isNew = run.hunks.some((hunk) => hunk.path === path && hunk.kind === "create");
      return [after, isNew && !this.showsOnlyNew(run) ? undefined : before, after];
    });
    await this.close(run, (tab) => !showsOneFile(tab));
    this.saw(run);
    await this.remember(title, run);
    await commands.executeCommand("vscode.changes", title, files);
    // Only now: VS Code disposes of a closed tab's documents even if another is just loading them.
    await this.close(run, showsOneFile);
  }

  /** One of its files, at that line of the proposed side. */
  async openFile(run: Run, path: string, line: number, how: TextDocumentShowOptions = {}): Promise<void> {
    const title = `${label(path.replace(/.*\//, ""))} (proposed)`;
    const selection = new Range(line, 0, line, 0);
    this.saw(run);
    if (isPicture(path)) return this.openPictures(run, path, how);
    await commands.executeCommand("vscode.diff", ...this.sidesOf(run, path), title, {
      ...how,
      selection,
      preview: true,
    });
  }

  private async openPictures(run: Run, path: string, how: TextDocumentShowOptions): Promise<void> {
    const pictures = await this.files.pictures(run.id, path);
    const title = pictures.at(-1)?.path.replace(/.*\//, "") ?? "";
    await this.remember(title, run);
    await (pictures.length > 1
      ? commands.executeCommand("vscode.diff", ...pictures, title, how)
      : commands.executeCommand("vscode.open", ...pictures, how));
  }

  /** Close a run's tabs, and its candidates'. */
  async close(run: Run, which: (tab: Tab) => boolean = () => true): Promise<void> {
    const ids = [run, ...run.candidates].map(({ id }) => id);
    const preserveFocus = this.leaving !== run.id;
    await this.files.settle(run.id);
    const tabs = allTabs().filter((tab) => which(tab) && ids.includes(this.runOf(tab) ?? ""));
    if (tabs.length) await window.tabGroups.close(tabs, preserveFocus);
  }

  /** If the user's own decision closes the review in front, the keyboard goes to the editor behind it. */
  async deciding<Reply>(id: string | undefined, decide: () => Promise<Reply>): Promise<Reply> {
    this.leaving = this.activeRun() === id ? id : undefined;
    return decide().finally(() => (this.leaving = undefined));
  }

  saw({ id, revision }: Pick<Run, "id" | "revision">): void {
    this.seen.set(id, revision);
  }

  seenRevision(id: string): number | undefined {
    return this.seen.get(id);
  }

  /** Those whose review is on the screen, in whichever group. */
  visibleRuns(): string[] {
    return window.tabGroups.all.flatMap(({ activeTab }) => (activeTab && this.runOf(activeTab)) ?? []);
  }

  showsOnlyNew(run: Pick<Run, "id">): boolean {
    return this.onlyNew.has(run.id);
  }

  activeRun(): string | undefined {
    const tab = window.tabGroups.activeTabGroup.activeTab;
    return tab && this.runOf(tab);
  }

  /** A deleted file has an empty proposed side: a narrow window shows buttons on no other. */
  private sidesOf(run: Run, path: string): [Uri, Uri] {
    const side = this.showsOnlyNew(run) ? "earlier" : "before";
    return [sideUri({ id: run.id, path: formerPath(run, path), side }), sideUri({ id: run.id, path, side: "after" })];
  }

  private async pathsWithNews(run: Run): Promise<string[]> {
    await this.files.settle(run.id);
    const sides = await Promise.all(pathsOf(run).map((path) => this.files.sides({ id: run.id, path })));
    return pathsOf(run).filter((_, index) => sides[index]?.earlier !== sides[index]?.after);
  }

  /** VS Code brings the tab of a multi-file diff back after a reload, but not its files. */
  private async restore(): Promise<void> {
    const emptied = allTabs().filter((tab) => !showsOneFile(tab));
    for (const id of new Set(emptied.flatMap((tab) => this.runOf(tab) ?? []))) {
      const run = await this.runs.fetch(id);
      await this.close(run);
      if (awaitsReview(run)) this.restorations.fire(run);
    }
  }

  /** A tab that holds only new files, or that was brought back, can be known by nothing but its title. */
  private runOf({ input, label }: Tab): string | undefined {
    // VS Code gives a file a tab of its own when it is typed in inside a multi-file diff.
    if (input instanceof TabInputText) return sideOf(input.uri)?.id;
    const side = input instanceof TabInputTextDiff ? input : (input as MultiDiff | undefined)?.textDiffs?.[0];
    const title = label.replace(/ \([^(]*\)$/, "");
    return side ? sideOf(side.modified)?.id : this.titles().find(([known]) => known === title)?.[1];
  }

  private async remember(title: string, run: Run): Promise<void> {
    await this.state.update("reviews", [[title, run.id], ...this.titles()].slice(0, TITLES_KEPT));
  }

  private titles(): [title: string, run: string][] {
    return this.state.get("reviews", []);
  }
}

function showsOneFile({ input }: Tab): boolean {
  return input instanceof TabInputTextDiff || input instanceof TabInputText;
}

function allTabs(): Tab[] {
  return window.tabGroups.all.flatMap((group) => group.tabs);
}
