import * as vscode from "vscode";
import type { Client } from "../../shared/client";
import { kindOf, messageOf } from "../../shared/rpc";
import type { Log } from "./log";
import { literal } from "./notices";
import { section, settings } from "./settings";

/** The status bar item: the link, the agent's health and completion, with a menu behind it. */
export class StatusItem {
  readonly item = vscode.window.createStatusBarItem("hermes.status", vscode.StatusBarAlignment.Right, 100);
  private requests = 0;
  private completionFault?: string;
  private logged = "";

  constructor(
    private readonly client: Client,
    private readonly log: Log,
  ) {
    this.item.name = "Hermes";
    this.item.command = "hermes.showMenu";
    this.item.show();
    client.changed.on(this.draw.bind(this));
  }

  /** Typing causes model calls only once completion has a model of its own. */
  get completesByItself(): boolean {
    return settings.completionModel() !== "" || this.client.capabilities?.automaticCompletion === true;
  }

  async completing(request: Promise<void>): Promise<void> {
    this.requests++;
    const slow = setTimeout(this.draw.bind(this), 300);
    try {
      await request;
      this.completionFault = undefined;
    } catch (error) {
      if (!["cancelled", "disconnected"].includes(kindOf(error)))
        this.completionFault = `Completion: ${messageOf(error)}`;
      throw error;
    } finally {
      clearTimeout(slow);
      this.requests--;
      this.draw();
    }
  }

  private describe(): { icon: string; words: string; detail: string; bad?: boolean } {
    const { state, status } = this.client;
    if (state.phase === "connecting")
      return { icon: "loading~spin", words: "connecting", detail: "Connecting to the daemon" };
    if (!status || state.phase === "down") {
      return { icon: "debug-disconnect", words: "offline", detail: state.cause ?? "Not connected", bad: true };
    }
    const agent = status.agents.find(({ name }) => name === status.defaultAgent);
    const detail = agent
      ? `The agent ${agent.name} is ${agent.state}`
      : "No agent is set up: the chat says how to get one";
    if (!agent || agent.state === "down") {
      return {
        icon: "warning",
        words: agent ? "agent down" : "no agent",
        detail: [detail, agent?.detail].filter(Boolean).join(": "),
        bad: true,
      };
    }
    if (this.completionFault) return { icon: "warning", words: "", detail: this.completionFault };
    return { icon: agent.state === "starting" || this.requests > 0 ? "loading~spin" : "check", words: "", detail };
  }

  draw(): void {
    const { icon, words, detail, bad } = this.describe();
    this.item.text = `$(${icon}) Hermes${words ? `: ${words}` : ""}`;
    this.item.tooltip = detail;
    this.item.backgroundColor = bad ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    if (this.logged !== (this.logged = detail)) this.log.write(bad ? "warn" : "info", detail);
  }

  async showMenu(): Promise<void> {
    const completion =
      settings.completionModel() || (this.completesByItself ? "the daemon's" : "none: it completes when you ask");
    const entry = (label: string, command: string, description?: string) => ({ label, command, description });
    const reconnect = entry("$(refresh) Reconnect", "hermes.reconnect");
    const entries = [
      this.client.state.phase === "down" && reconnect,
      settings.has("chat") && entry("$(comment-discussion) Chat", "hermes.openChat"),
      settings.has("codeCompletion") &&
        entry("$(zap) Choose the completion model", "hermes.chooseCompletionModel", completion),
      settings.has("codeAnalysis") && entry("$(checklist) Analyse this file", "hermes.analyzeFile"),
      settings.has("codeAnalysis") && entry("$(checklist) Analyse the project", "hermes.analyzeProject"),
      entry("$(play) Run an action", "hermes.runAction"),
      entry("$(dashboard) Open the console", "hermes.openConsole"),
      settings.url() !== "" && entry("$(key) Set the token", "hermes.setToken"),
      entry("$(output) Show the log", "hermes.showLog"),
      entry("$(gear) Settings", "workbench.action.openSettings"),
    ].filter((each) => each !== false);
    const picked = await vscode.window.showQuickPick(entries, {
      title: "Hermes",
      placeHolder: literal(this.describe().detail),
    });
    if (picked) await vscode.commands.executeCommand(picked.command, section);
  }
}
