/** What the plugins for agent harnesses share. */

export {
  ANSWERS,
  COMMANDS,
  Conversation,
  DISCARDED,
  explain,
  type Settings,
} from "./conversation.ts";
export { type AgentFiles, followed, hostFiles, within } from "./files.ts";
export { connectOrCreate, viewPath } from "./sessions.ts";
