/** A user's skills and context files, as paths from a Machine's workspace. */
export const PERSONAL = {
  "../home/.agents/skills/one/SKILL.md": "one\n",
  "../home/.claude/skills/two/SKILL.md": "two\n",
  "../home/.agents/AGENTS.md": "agents\n",
  "../home/.claude/CLAUDE.md": "claude\n",
};
