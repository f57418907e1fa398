/** A proposal's files as documents. Typing on the proposed side amends the proposal; saving is not needed. */

import {
  Disposable,
  EventEmitter,
  FileChangeType,
  FilePermission,
  FileSystemError,
  FileType,
  languages,
  workspace,
  type FileChangeEvent,
  type FileStat,
  type FileSystemProvider,
  type TextDocument,
  type Uri,
} from "vscode";
import { awaitsReview, isReplaced, type FileSides, type Run } from "../protocol";
import type { RunStore } from "../runs/store";
import type { Server } from "../server/server";
import { notify, Problem, report } from "../ui/notify";
import type { Subjects } from "../ui/subject";
import { keepFormattersOut } from "./formatters";
import { isPicture, SCHEME, sideOf, type Side } from "./sides";

const AFTER_TYPING = 600; // Milliseconds.

export class ProposalFiles implements FileSystemProvider {
  private readonly changes = new EventEmitter<FileChangeEvent[]>();
  readonly onDidChangeFile = this.changes.event;
  /** Each file as it was opened or last saved, so that closing without saving takes the typing back. */
  private readonly saved = new Map<string, Promise<FileSides>>();
  /** By run. VS Code reads a file again only if its time has changed. */
  private readonly times = new Map<string, number>();
  private readonly typed = new Set<TextDocument>();
  private readonly settling = new Set<string>();
  /** The revision that each document's text is of. One that is being typed in does not follow a repair. */
  private readonly revisions = new Map<string, number | undefined>();
  private readonly amended = new Set<string>();
  private amending: string | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly server: Server,
    private readonly runs: RunStore,
    private readonly subjects: Subjects,
  ) {}

  register(): Disposable {
    return Disposable.from(
      workspace.registerFileSystemProvider(SCHEME, this, { isCaseSensitive: true }),
      keepFormattersOut(),
      // A notebook is shown as its cells, which a JSON checker would find fault with.
      workspace.onDidOpenTextDocument((document) => {
        const isNotebook = sideOf(document.uri)?.path.endsWith(".ipynb") && document.languageId.startsWith("json");
        if (isNotebook) void languages.setTextDocumentLanguage(document, "plaintext");
      }),
      workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
        const place = sideOf(document.uri);
        if (place?.side !== "after" || !contentChanges.length || this.settling.has(place.id)) return;
        this.typed.add(document);
        clearTimeout(this.timer);
        this.timer = setTimeout(() => void this.send().catch(report), AFTER_TYPING);
      }),
      this.runs.onDidUpdate(({ run, before }) => {
        const isOthers = run.revision !== before?.revision && this.amending !== run.id;
        if (isOthers || (before && awaitsReview(before) !== awaitsReview(run))) this.readAgain(run.id);
      }),
    );
  }

  /** What is shown must be what lands, so this throws unless the proposal has all that was typed in it. */
  async flush(id: string | undefined): Promise<void> {
    // Typing that a reload has brought back came with no event.
    for (const document of this.documentsOf(id)) if (document.isDirty) this.typed.add(document);
    await this.send(id);
    if ([...this.typed].some(({ uri }) => sideOf(uri)?.id === id)) {
      throw new Problem("The proposal could not take what you typed in it. Undo that typing, then try again.");
    }
  }

  isAmended(id: string): boolean {
    return this.amended.has(id);
  }

  /** Lets a run's tabs close without a question. What a formatter does on this save is thrown away. */
  async settle(id: string): Promise<void> {
    await this.send(id);
    await this.dropTyping(id);
  }

  private async dropTyping(id: string): Promise<void> {
    const dirty = this.documentsOf(id).filter(({ isDirty }) => isDirty);
    this.settling.add(id);
    await Promise.all(dirty.map((document) => document.save()));
    this.settling.delete(id);
    dirty.forEach((document) => this.typed.delete(document));
    if (dirty.length) this.readAgain(id);
  }

  async stat(uri: Uri): Promise<FileStat> {
    const place = placeOf(uri);
    // VS Code would refuse to save it if the run had been decided or revised meanwhile.
    if (this.documentsOf(place.id).some((each) => each.isDirty && each.uri.toString() === uri.toString())) {
      return { type: FileType.File, ctime: 0, mtime: 1, size: 0 };
    }
    const isEditable = place.side === "after" && canAmend(await this.runs.fetch(place.id), place.path);
    const permissions = isEditable ? undefined : FilePermission.Readonly;
    return { type: FileType.File, ctime: 0, mtime: this.times.get(place.id) ?? 1, size: 0, permissions };
  }

  /** The mark keeps `files.encoding` from applying. */
  async readFile(uri: Uri): Promise<Uint8Array> {
    const place = placeOf(uri);
    if (place.side === "after") this.revisions.set(keyOf(place), this.runs.get(place.id)?.revision);
    return new TextEncoder().encode(`\ufeff${(await this.sides(place))[place.side] ?? ""}`);
  }

  async writeFile(uri: Uri, content: Uint8Array): Promise<void> {
    const place = placeOf(uri);
    if (this.settling.has(place.id)) return;
    await this.flush(place.id);
    const after = new TextDecoder().decode(content);
    this.saved.set(keyOf(place), Promise.resolve({ ...(await this.sides(place)), after }));
  }

  sides(place: Omit<Side, "side">): Promise<FileSides> {
    const sides =
      this.saved.get(keyOf(place)) ??
      this.server
        .request("contents", { id: place.id, path: place.path })
        .then((sides) => ({ ...sides, earlier: sides.earlier ?? sides.before }));
    this.saved.set(keyOf(place), sides);
    sides.catch(() => this.saved.delete(keyOf(place)));
    return sides;
  }

  /** The sides that there are, as files of their own: VS Code draws a picture from nothing else. */
  async pictures(id: string, path: string): Promise<Uri[]> {
    const sides = await this.server.request("contents", { id, path, base64: true });
    const kept = (["before", "after"] as const).flatMap((side) => {
      const name = `${side === "after" ? "proposed" : "old"}-${id.slice(-4)}-${path.replace(/.*\//, "")}`;
      return sides[side] ? this.subjects.keep(name, Buffer.from(sides[side], "base64")) : [];
    });
    return Promise.all(kept);
  }

  watch = () => new Disposable(() => undefined);
  readDirectory = () => [];
  createDirectory = refuse;
  delete = refuse;
  rename = refuse;

  /** One amendment at a time. What the server refuses stays in `typed`. The typing is over in the run `finalFor`. */
  private send(finalFor?: string): Promise<void> {
    clearTimeout(this.timer);
    const sending = this.queue.then(async () => {
      for (const document of [...this.typed]) await this.amend(document, finalFor);
    });
    this.queue = sending.catch(() => undefined);
    return sending;
  }

  private async amend(document: TextDocument, finalFor: string | undefined): Promise<void> {
    const { id, path } = placeOf(document.uri);
    if (!canAmend(await this.runs.fetch(id), path)) return void this.typed.delete(document);
    const [text, version] = [document.getText(), document.version];
    // On the way to another word, the text may pass through the original. That would drop the file from the proposal.
    if (id !== finalFor && text === (await this.sides({ id, path })).before) return;
    this.amending = id;
    this.amended.add(id);
    const argument = { id, path, text, revision: this.revisions.get(keyOf({ id, path })) };
    const reply = await this.server.call("amend", argument).finally(() => (this.amending = undefined));
    if (isReplaced(reply)) {
      await workspace.openTextDocument({ content: document.getText(), language: document.languageId });
      notify("warning", "A repair came before your typing, which is kept in an untitled file.");
      return this.dropTyping(id);
    }
    if (!reply.error && document.version === version) this.typed.delete(document);
  }

  private readAgain(id: string): void {
    this.times.set(id, Date.now());
    for (const key of this.saved.keys()) if (key.startsWith(`${id}/`)) this.saved.delete(key);
    this.changes.fire(this.documentsOf(id).map(({ uri }) => ({ type: FileChangeType.Changed, uri })));
  }

  private documentsOf(id: string | undefined): TextDocument[] {
    return workspace.textDocuments.filter(({ uri }) => id && sideOf(uri)?.id === id);
  }
}

function canAmend(run: Run, path: string): boolean {
  const hasText = run.hunks.some((hunk) => hunk.path === path && hunk.kind !== "delete") && !isPicture(path);
  return awaitsReview(run) && !run.parent && hasText;
}

function keyOf({ id, path }: Omit<Side, "side">): string {
  return `${id}/${path}`;
}

function placeOf(uri: Uri): Side {
  const place = sideOf(uri);
  if (!place) throw FileSystemError.FileNotFound(uri);
  return place;
}

function refuse(uri: Uri): never {
  throw FileSystemError.NoPermissions(uri);
}
