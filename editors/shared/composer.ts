import type { Link } from "./client";
import type { Conversation, Draft } from "./conversation";
import { fill, h, icon, iconButton, region } from "./dom";
import { baseName } from "./format";
import type { Host } from "./host";
import { Menu, type MenuEntry } from "./menu";
import type { Attachment, ConfigOption } from "./protocol";

/** The message box, with its attachments, suggestions and pickers. */
export class Composer {
  readonly input = h("textarea", {
    rows: 1,
    ariaLabel: "Message",
    placeholder: "Ask anything, @file or /command",
  });
  private readonly menu = new Menu(this.input);
  private readonly chips = h("div", "chips");
  private readonly pickers = h("div", "pickers");
  private readonly usage = h("span", "usage");
  private readonly stop = iconButton("stop", "Stop", () => this.conversation?.stop());
  private readonly send = iconButton("send", "Send", this.submit.bind(this));
  readonly element = h(
    "div",
    "composer",
    this.menu.element,
    this.chips,
    this.input,
    h("div", "bar", this.pickers, this.usage, this.stop, this.send),
  );

  private readonly drawPickers = region(this.pickers);
  private conversation?: Conversation;
  private attachments: Attachment[] = [];
  private search?: AbortController;
  private saved?: string;

  constructor(
    private readonly link: Link,
    private readonly host: Host,
  ) {
    this.send.classList.add("send");
    this.stop.classList.add("stop");
    this.input.onkeydown = this.press.bind(this);
    this.input.onpaste = this.paste.bind(this);
    this.input.oninput = () => {
      this.conversation?.engage();
      this.edited();
      void this.suggest();
    };
    this.input.onblur = () => {
      this.search?.abort();
      this.menu.show([]);
    };
    addEventListener("resize", this.fit.bind(this));
  }

  draw(conversation: Conversation): void {
    this.conversation = conversation;
    const { busy, options, returned, usage } = conversation;
    for (const draft of returned.splice(0).reverse()) this.restore(draft);
    this.stop.hidden = !busy;
    const full = usage?.size ? Math.round((100 * usage.used) / usage.size) : 0;
    this.usage.textContent = full >= 25 ? `${full}% full` : "";
    this.usage.title = usage ? `${usage.used} of ${usage.size} tokens of context` : "";
    const focused = this.pickers.querySelector<HTMLSelectElement>(":focus")?.name;
    this.drawPickers([options], () => options.map((option) => picker(option, conversation)));
    if (focused) [...this.pickers.querySelectorAll("select")].find(({ name }) => name === focused)?.focus();
    this.save();
  }

  /** Puts a message in front of what is being typed. */
  restore({ text, attachments }: Draft): void {
    this.input.value = [text, this.input.value].filter(Boolean).join("\n\n");
    this.setAttachments([...attachments, ...this.attachments]);
    this.edited();
  }

  attach(attachment: Attachment): void {
    this.setAttachments([...this.attachments.filter(({ label }) => label !== attachment.label), attachment]);
  }

  private setAttachments(attachments: Attachment[]): void {
    this.attachments = attachments;
    const chips = attachments.map((attachment) => {
      const remove = iconButton("close", `Remove ${attachment.label}`, () => {
        this.setAttachments(attachments.filter((other) => other !== attachment));
        this.input.focus();
      });
      return h("span", "chip", icon("read"), h("span", "", attachment.label), remove);
    });
    fill(this.chips, chips);
  }

  private edited(): void {
    this.fit();
    this.save();
  }

  private fit(): void {
    this.input.style.height = "auto";
    if (this.input.value) this.input.style.height = `${this.input.scrollHeight}px`;
  }

  private save(): void {
    this.send.disabled = !this.input.value.trim();
    const unsent = [...(this.conversation?.queue ?? []).map(({ text }) => text), this.input.value];
    const text = unsent.filter(Boolean).join("\n\n");
    if (text !== this.saved) this.host.saveDraft((this.saved = text));
  }

  private submit(): void {
    const draft = { text: this.input.value.trim(), attachments: this.attachments };
    if (!draft.text || !this.conversation) return;
    this.search?.abort();
    this.input.value = "";
    this.setAttachments([]);
    this.conversation.send(draft);
    this.edited();
    this.input.focus();
  }

  private press(event: KeyboardEvent): void {
    if (event.isComposing || event.shiftKey) return;
    if (this.menu.press(event.key)) event.preventDefault();
    else if (event.key === "Escape" && this.conversation?.busy) this.conversation.stop();
    else if (event.key === "Enter") {
      event.preventDefault();
      this.submit();
    }
  }

  private paste(event: ClipboardEvent): void {
    for (const file of event.clipboardData?.files ?? []) {
      if (!file.type.startsWith("image/")) continue;
      const reader = new FileReader();
      reader.onload = () => {
        const image = { type: "image", mimeType: file.type, data: (reader.result as string).split(",")[1] };
        this.setAttachments([...this.attachments, { label: file.name, image }]);
      };
      reader.readAsDataURL(file);
    }
  }

  private async suggest(): Promise<void> {
    this.search?.abort();
    const { signal } = (this.search = new AbortController());
    const before = this.input.value.slice(0, this.input.selectionStart);
    const mention = /(?:^|\s)@(\S*)$/.exec(before.slice(-300))?.[1];
    if (mention === undefined) {
      this.menu.show(/^\/\S*$/.test(before) ? this.commands(before.slice(1)) : []);
      return;
    }
    const params = { workspace_root: this.conversation?.cwd ?? "", query: mention };
    const { files } = await this.link.call("_hermes-acpd/files", params, signal).catch(() => ({ files: [] }));
    if (!signal.aborted) this.menu.show([...this.sources(mention), ...files.map((path) => this.file(path))]);
  }

  /** A command that is typed in full is not offered, so that Enter sends it. */
  private commands(typed: string): MenuEntry[] {
    const commands = this.conversation?.commands ?? [];
    if (commands.some(({ name }) => name === typed)) return [];
    return commands
      .filter(({ name }) => name.includes(typed))
      .map(({ name, description, input }) => ({
        label: input ? `/${name} ‹${input.hint}›` : `/${name}`,
        detail: description,
        pick: this.replaceWord.bind(this, `/${name} `),
      }));
  }

  private sources(typed: string): MenuEntry[] {
    const sources = this.host.sources?.filter(({ name }) => name.startsWith(typed)) ?? [];
    return sources.map((source) => ({
      label: `@${source.name}`,
      detail: source.description,
      pick: () => {
        this.replaceWord("");
        source.get().then(this.attach.bind(this), (error: unknown) => this.conversation?.report(error));
      },
    }));
  }

  private file(path: string): MenuEntry {
    const label = baseName(path);
    const pick = () => {
      this.replaceWord(`@${path} `);
      // The daemon finds a mention only if the name is one plain word.
      if (/[^\w./-]/.test(path)) this.attach({ label, context: [{ file_path: path }] });
    };
    return { label, detail: path.slice(0, -label.length), pick };
  }

  private replaceWord(text: string): void {
    const { value, selectionStart: end } = this.input;
    let start = end;
    while (/\S/.test(value[start - 1] ?? "")) start--;
    this.input.setRangeText(text, start, end, "end");
    this.edited();
  }
}

function picker({ id, name, currentValue, options }: ConfigOption, conversation: Conversation): HTMLElement {
  const choices = options.map(({ value, name, description }) =>
    h("option", { value, title: description ?? "", selected: value === currentValue }, name),
  );
  const select = h("select", { name: id, ariaLabel: name, title: name }, choices);
  select.onchange = () => void conversation.set(id, select.value);
  return select;
}
