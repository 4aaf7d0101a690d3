import * as vscode from "vscode";

export const section = "hermesAgentAcp";

export const logLevels = ["error", "warn", "info", "debug", "trace"] as const;
export type LogLevel = (typeof logLevels)[number];
export type Capability = "codeCompletion" | "codeAnalysis" | "chat";

const config = () => vscode.workspace.getConfiguration(section);

/** Reads the user's own settings alone. A cloned repository must not choose a program, a server or a model. */
const users = (key: string) => {
  const value = config().inspect(key)?.globalValue;
  return typeof value === "string" ? value.trim() : "";
};

export const settings = {
  url: () => users("server.url"),
  command: () => users("server.command") || "hermes-acpd",
  usesSocket: () => (users("server.type") || (users("server.url") ? "socket" : "stdio")) === "socket",
  completionModel: () => users("completion.model"),
  setCompletionModel: (model?: string) => config().update("completion.model", model, vscode.ConfigurationTarget.Global),
  analysisOnSave: () => users("analysis.onSave") || "syntax",
  logLevel: () => (users("log.level") || "info") as LogLevel,
  has: (capability: Capability) => config().get<Record<string, boolean>>("capabilities")?.[capability] !== false,
};
