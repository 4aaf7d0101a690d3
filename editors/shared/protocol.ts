// The parts of ACP and of the daemon's own methods that the extension and the console use.

export const own = "hermes-acpd";

export interface Meta<T> {
  _meta?: { [own]?: T };
}

export interface Position {
  line: number;
  character: number;
}

export interface Range {
  start: Position;
  end: Position;
}

export interface Block {
  type: string;
  text?: string;
  data?: string;
  mimeType?: string;
  uri?: string;
  name?: string;
  resource?: { uri: string; text?: string };
}

export interface ToolContent {
  type: string;
  content?: Block;
  path?: string;
  oldText?: string | null;
  newText?: string;
}

export interface ToolCard {
  toolCallId: string;
  title?: string;
  kind?: string;
  status?: string;
  content?: ToolContent[];
  locations?: { path: string; line?: number }[];
  rawInput?: unknown;
}

export interface Choice {
  value: string;
  name: string;
  description?: string;
}

export interface ConfigOption {
  id: string;
  name: string;
  currentValue: string;
  options: Choice[];
}

export interface Command {
  name: string;
  description: string;
  input?: { hint: string };
}

export interface PlanEntry {
  content: string;
  status: string;
}

export type Update =
  | { sessionUpdate: "user_message_chunk" | "agent_message_chunk" | "agent_thought_chunk"; content: Block }
  | ({ sessionUpdate: "tool_call" | "tool_call_update" } & ToolCard)
  | { sessionUpdate: "plan"; entries: PlanEntry[] }
  | { sessionUpdate: "notice"; severity?: string; title: string; description?: string }
  | { sessionUpdate: "usage_update"; used: number; size: number }
  | { sessionUpdate: "available_commands_update"; availableCommands: Command[] }
  | { sessionUpdate: "config_option_update"; configOptions: ConfigOption[] }
  | { sessionUpdate: "session_info_update"; title?: string };

export interface SessionRef {
  sessionId: string;
}

export interface SessionUpdate extends SessionRef, Meta<{ seq: number }> {
  update: Update;
}

export interface PermissionRequest extends SessionRef, Meta<{ editable?: boolean }> {
  toolCall: ToolCard;
  options: { optionId: string; name: string; kind: string }[];
}

export interface PermissionResult extends Meta<{ editedInput: unknown }> {
  outcome: { outcome: "selected"; optionId: string } | { outcome: "cancelled" };
}

export type SessionState = "idle" | "running" | "waiting";

export interface SessionInfo extends SessionRef, Meta<{ agent: string; state: SessionState }> {
  cwd: string;
  title?: string;
  updatedAt?: string;
}

interface OpenRequest extends Partial<SessionRef>, Meta<{ watch?: boolean; after?: number }> {
  cwd: string;
  mcpServers: [];
}

export interface OpenResult extends Partial<SessionRef>, Meta<{ seq: number }> {
  configOptions: ConfigOption[];
}

export interface Status {
  status: "ok" | "starting" | "down" | "draining";
  version: string;
  pid: number;
  url: string;
  uptimeSeconds: number;
  defaultAgent: string;
  agents: { name: string; state: string; detail?: string }[];
  turns: number;
  workspaces: string[];
}

export interface WindowInfo {
  client: string;
  version: string;
  since: string;
  workspaces: string[];
}

export interface Capabilities {
  automaticCompletion: boolean;
}

/** A piece of code or other text that a prompt is about. */
export interface Context {
  file_path?: string;
  range?: Range;
  text?: string;
}

/** The file that an action is about, with its unsaved text. */
export interface Subject {
  workspace_root?: string;
  file_path?: string;
  language_id?: string;
  content?: string;
}

export interface Issue {
  file_path: string;
  range: Range;
  severity: "error" | "warning" | "info" | "hint";
  message: string;
  source: string;
  suggestion: string;
}

export interface Analysis {
  issues: Issue[];
  skipped: { file_path: string; reason: string }[];
}

export interface Suggestion {
  title: string;
  description: string;
  edits: { range: Range; new_text: string }[];
}

export interface Schema {
  type?: string | string[];
  description?: string;
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, Schema>;
}

export interface ActionInfo {
  name: string;
  description?: string;
  input?: Schema;
}

type Empty = Record<string, never>;

interface CompletionRequest extends Subject {
  cursor_position: Position;
  prefix: string;
  suffix: string;
  open_files: string[];
  automatic: boolean;
  model?: string;
}

/** Each method's params and result. The `host/` ones pass between the chat view and the extension. */
export interface Methods {
  initialize: [object, Meta<{ capabilities: Capabilities }>];
  ping: [Empty, Empty];
  "session/new": [OpenRequest, OpenResult];
  "session/load": [OpenRequest, OpenResult];
  "session/resume": [OpenRequest, OpenResult];
  "session/list": [{ cwd?: string; cursor?: string }, { sessions: SessionInfo[]; nextCursor?: string }];
  "session/close": [SessionRef, Empty];
  "session/delete": [SessionRef, Empty];
  "session/cancel": [SessionRef, Empty];
  "session/prompt": [SessionRef & Meta<{ promptId: string }> & { prompt: Block[] }, { stopReason: string }];
  "session/set_config_option": [SessionRef & { configId: string; value: string }, { configOptions: ConfigOption[] }];
  "session/update": [SessionUpdate, undefined];
  "session/request_permission": [PermissionRequest, PermissionResult];
  "fs/read_text_file": [{ path: string; line?: number | null; limit?: number | null }, { content: string }];
  "fs/write_text_file": [{ path: string; content: string }, Empty];

  "code/completion": [CompletionRequest, { completions: { text: string; range: Range }[] }];
  "code/analysis": [Subject & { checks: string[]; no_model?: boolean; automatic?: boolean }, Analysis];
  "code/analysis/progress": [Analysis & { file_path: string; done: number; total: number }, undefined];
  "refactor/suggest": [Subject & { range: Range; instruction?: string }, { suggestions: Suggestion[] }];
  "custom/api/doc": [Subject & { target_framework: string }, { documentation: string; suggested_location: string }];

  "_hermes-acpd/sync": [Empty, Empty];
  "_hermes-acpd/status": [Empty, Status];
  "_hermes-acpd/probe": [{ model: string }, { model: string }];
  "_hermes-acpd/session/info": [SessionRef, SessionInfo];
  "_hermes-acpd/windows": [Empty, { windows: WindowInfo[] }];
  "_hermes-acpd/actions": [{ workspace_root?: string }, { actions: ActionInfo[] }];
  "_hermes-acpd/files": [{ workspace_root: string; query: string }, { files: string[] }];
  "_hermes-acpd/compose": [{ workspace_root: string; query: string; context: Context[] }, { prompt: Block[] }];

  "host/start": [Empty, undefined];
  "host/remember": [{ session?: { id: string; cwd: string; title: string }; draft?: string }, undefined];
  "host/state": [LinkState, undefined];
  "host/wake": [Empty, undefined];
  "host/show": [Partial<SessionRef> & { cwd: string; draft?: string }, undefined];
  "host/attach": [{ attachment?: Attachment }, undefined];
  "host/context": [{ kind: string }, { attachment: Attachment }];
  "host/open": [{ path: string; line?: number }, undefined];
  "host/compare": [ToolContent, undefined];
  "host/insert": [{ text: string }, undefined];
}

export type Method = keyof Methods;
export type Params<M extends Method> = Methods[M][0];
export type Result<M extends Method> = Methods[M][1];

export interface LinkState {
  phase: "connecting" | "up" | "down";
  cause?: string;
}

/** Something that the user has added to the message they are writing. */
export interface Attachment {
  label: string;
  context?: Context[];
  image?: Block;
}
