import shlex

import pytest

from tests.support.facilities import require_program

# zsh completes only inside its line editor, so there the two builtins that it needs are shadowed.
DRIVERS = {
    "bash": 'eval "$(deltabox completion bash)"; read -ra COMP_WORDS <<< "$1."; '
    "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_WORDS[COMP_CWORD]=${COMP_WORDS[COMP_CWORD]%.}; "
    '_deltabox; echo "${COMPREPLY[@]}"',
    "zsh": "compdef() { : }; _files() { : }; compadd() { shift; echo $@ }; "
    'eval "$(deltabox completion zsh)"; words=("${(@s: :)1}"); CURRENT=$#words; _deltabox',
    "fish": "deltabox completion fish | source; complete -C $argv[2]",
}


@pytest.mark.parametrize("shell", DRIVERS)
def test_commands_options_and_session_names_complete(box, shell):
    box.run("session", "start", "--name", "alpha")
    box.run("session", "start", "--name", "beta")
    for line, offered in {
        "deltabox comm": "commit",
        "deltabox commit --our": "--ours",
        "deltabox run --abo": "--abort",
        "deltabox diff ": "alpha beta",
        "deltabox run --timeout 5s -s b": "beta",
        "deltabox session sto": "stop",
        "deltabox session stop a": "alpha",
        "deltabox run --view c": "clone",
        "deltabox exec alpha -- al": "",
    }.items():
        argv = [require_program(shell), "-c", DRIVERS[shell], shell, line]
        assert box.host(shlex.join(argv)).split() == offered.split(), line
