"""What deltabox knows of particular tools, as data. Agents are in `profiles`.

Settings files that a private HOME gets are in `dotfiles`, and the variables that pass in
`environment`.
"""

# For a view that is not at the project's own path. Names are fnmatch patterns.

# Files in which tools write the project's path. They are read whatever their size and number.
HOLD_THE_PATH = (
    *("*.pth", "*.egg-link", "__editable__*", "direct_url.json", "pyvenv.cfg", "activate*"),
    *("CMakeCache.txt", "*.cmake", "*.make", "Makefile*", "link.txt", "*.d", "*.ninja"),
    *("compile_commands.json", "config.status", "*.la", "*.pc"),
    *(".modules.yaml", ".pnpm-workspace-state*", "package_config.json", "project.assets.json"),
)
# Files that may quote the path, but that no tool follows.
RECORDS = ("*.log", "*.csv", "*.tsv", "*.jsonl", "*.map", "*.out")
# Installed packages are not searched, but for these directories among them.
PACKAGE_DIRECTORIES = {
    "node_modules": (".bin", "@*"),
    "site-packages": ("*.dist-info",),
}
# A directory with one of these is the cache of a tool that copes with a move by itself: Cargo.
COPES_WITH_A_MOVE = (".rustc_info.json",)
# CMake links a program again if its link.txt is newer, and so mends the library path in it.
RELINK_FILE, RELINK_IF = b"link.txt", b"-rpath"
# A directory with one of these is one build. Half of it must not land: the rest would look fresh.
BUILD_MARKERS = {b".rustc_info.json", b"CMakeCache.txt"}
SOURCE_MARKER = b"CMakeLists.txt"
# Binaries with no checksum or signature, in which a path can be replaced by one as long: ELF,
# archives, rustc's metadata and incremental cache, and Ninja's dependencies.
PATCHABLE = (b"\x7fELF", b"!<arch>\n", b"rust\0\0\0", b"RSIC", b"# ninjadeps\n")
# What gives away a binary's compiler, and the flag that keeps the path out of it.
PATH_FLAGS = (
    (b"Go buildinf:", "go build -trimpath"),
    (b"/rustc/", "RUSTFLAGS=--remap-path-prefix=$PWD=."),
    (b"debug_info", "cc -ffile-prefix-map=$PWD=."),
)
