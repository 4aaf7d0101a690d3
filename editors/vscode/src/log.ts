import * as vscode from "vscode";
import type { Message } from "../../shared/rpc";
import { logLevels, settings, type LogLevel } from "./settings";

/** The output channel. */
export class Log {
  readonly channel = vscode.window.createOutputChannel("Hermes", "log");
  private level = settings.logLevel();

  configure(): void {
    this.level = settings.logLevel();
  }

  write(level: LogLevel, text: string): void {
    if (logLevels.indexOf(level) > logLevels.indexOf(this.level)) return;
    this.channel.appendLine(`${new Date().toISOString()} [${level}] ${text}`);
  }

  /** Only `trace` shows prompts and files, and not even it the environment. */
  message(direction: string, message: Message): void {
    if (this.level === "trace") {
      const frame = JSON.stringify(message, (key, value: unknown) => (key === "env" ? "[redacted]" : value));
      this.write("trace", `${direction} ${frame.slice(0, 10_000)}`);
    } else if (this.level === "debug" && message.method !== "session/update") {
      const what = message.method ?? (message.error ? `error ${message.error.code}` : "result");
      this.write("debug", `${direction} ${what} ${message.id ?? ""}`);
    }
  }
}
