"""A stand-in for Apple's `container`, which does its work with podman.

It rejects every command and flag that Apple's command reference lacks, and what that forbids.
It cannot show how a virtual machine behaves, and the reference does not give the shape of JSON.
"""

import json
import os
import re
import subprocess
import sys

# For each command: its flags without a value, and those with one.
REFERENCE = {
    "run": (
        "-i --interactive -t --tty -d --detach --init --no-dns --read-only --rm --remove --rosetta "
        "--ssh --virtualization",
        "-e --env --env-file --gid -u --user --uid --ulimit -w --workdir --cwd -c --cpus -m "
        "--memory -a --arch --cap-add --cap-drop --cidfile --dns --entrypoint -k --kernel -l "
        "--label --mount --name --network --os -p --publish --platform --publish-socket --shm-size "
        "--tmpfs -v --volume --scheme --progress",
    ),
    "build": ("--no-cache --pull -q --quiet", "--build-arg -f --file -t --tag --target --platform"),
    "start": ("-a --attach -i --interactive", ""),
    "stop": ("-a --all", "-s --signal -t --time"),
    "delete": ("-a --all -f --force", ""),
    "export": ("", "-o --output"),
    "inspect": ("", ""),
    "image inspect": ("", ""),
    "image pull": ("", "--scheme --progress -a --arch --os --platform"),
    "image tag": ("", ""),
    "image rm": ("-a --all -f --force", ""),
}
VALUES = {
    "--cpus": r"\d+",
    "--memory": r"\d+[KMGTP]",
    "--shm-size": r"\d+[KMGTP]",
    "--tmpfs": r"/[^:]*",
    "--volume": r"/[^:]*:/[^:]*(:ro)?",
    "--progress": "auto|none|ansi|plain|color",
}


def parse(words):
    verb = " ".join(words[: 2 if words[0] == "image" else 1])
    if verb not in REFERENCE:
        sys.exit(f"Error: unknown command '{verb}'")
    bare, valued = map(str.split, REFERENCE[verb])
    rest, flags = words[len(verb.split()) :], []
    while rest and rest[0].startswith("-"):
        flag, equals, value = rest.pop(0).partition("=")
        if flag in valued:
            value = value if equals else rest.pop(0)
            if not re.fullmatch(VALUES.get(flag, ".+"), value):
                sys.exit(f"Error: the value '{value}' is invalid for '{flag}'")
            flags += [] if flag == "--progress" else [f"{flag}={value}"]
        elif flag in bare and not equals:
            flags.append(flag)
        else:
            sys.exit(f"Error: unknown option '{flag}'")
    return verb, flags, rest


def inspect(kind, name):
    done = subprocess.run(["podman", kind, "inspect", name], capture_output=True)
    if done.returncode:
        sys.exit(f'Error: notFound: "{kind} {name}"')
    return json.loads(done.stdout)[0]


def main():
    verb, flags, operands = parse(sys.argv[1:])
    if verb == "inspect":
        found = inspect("container", *operands)
        process = {"environment": found["Config"]["Env"]}
        configuration = {"labels": found["Config"]["Labels"], "initProcess": process}
        state = "running" if found["State"]["Running"] else "stopped"
        return print(json.dumps([{"configuration": configuration, "status": state}]))
    if verb == "image inspect":
        return print(json.dumps([{"name": inspect("image", *operands)["Id"]}]))
    if verb == "export" and inspect("container", *operands)["State"]["Running"]:
        sys.exit("Error: invalidState: the container is not stopped")
    own = {"run": ["--detach-keys="], "start": ["--detach-keys="], "build": ["--network=none"]}
    words = [*verb.replace("delete", "rm").split(), *own.get(verb, ()), *flags, *operands]
    return os.execvp("podman", ["podman", *words])


if __name__ == "__main__":
    main()
