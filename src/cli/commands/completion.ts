/** Each script only passes the typed words to `harness __complete`, so it stays right after an upgrade. None uses eval. */
import { Argument, type Command } from "commander";
import { print } from "../output.js";

export const EXAMPLES = [
  "source <(harness completion bash)     # in ~/.bashrc",
  "source <(harness completion zsh)      # in ~/.zshrc, after compinit",
  "harness completion fish | source      # in ~/.config/fish/config.fish",
];

const SCRIPTS: Record<string, string> = {
  bash: `_harness() {
  local line=\${COMP_LINE:0:COMP_POINT} words word rest
  # COMP_WORDS is split at : and =, which presets and flags hold.
  read -ra words <<< "$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  local typed=\${words[\${#words[@]}-1]}
  # bash replaces only $2, the last part of the word.
  local kept=\${typed%"$2"}
  COMPREPLY=()
  while IFS=$'\\t' read -r word rest; do
    COMPREPLY+=("\${word#"$kept"}")
  done < <(harness __complete "\${words[@]:1}" 2>/dev/null)
}
complete -o default -F _harness harness`,

  zsh: `#compdef harness
_harness() {
  local -a found
  found=(\${(f)"$(harness __complete "\${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  # _describe takes WORD:DESCRIPTION.
  found=(\${\${found//:/\\\\:}/$'\\t'/:})
  if (( $#found )); then _describe harness found; else _files; fi
}
if [[ $funcstack[1] == _harness ]]; then _harness "$@"; else compdef _harness harness; fi`,

  fish: `function __harness_complete
    set -l typed (commandline -ct)
    set -l found (harness __complete (commandline -opc)[2..] "$typed" 2>/dev/null)
    if set -q found[1]
        printf '%s\\n' $found
    else
        __fish_complete_path "$typed"
    end
end
complete -c harness -f -a '(__harness_complete)'`,
};

export function configure(command: Command): void {
  command
    .addArgument(new Argument("<shell>", "the shell to print a script for").choices(Object.keys(SCRIPTS)))
    .action((shell: string) => print(SCRIPTS[shell] ?? ""));
}
