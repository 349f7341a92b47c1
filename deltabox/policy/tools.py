"""What deltabox knows of particular tools, as data. Agents are in `profiles`.

Their settings files, which need parsing, are in `dotfiles`.
"""

import sys

# Version managers, whose shims need all of their directory: its variable, and its usual place.
MANAGERS = (
    *(("PYENV_ROOT", ".pyenv"), ("RBENV_ROOT", ".rbenv"), ("NODENV_ROOT", ".nodenv")),
    *(("ASDF_DATA_DIR", ".asdf"), ("MISE_DATA_DIR", ".local/share/mise")),
    ("VOLTA_HOME", ".volta"),
)

# Each names files that a tool must be able to read, as for TLS or a mirror to work.
PATH_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CARGO_HTTP_CAINFO"),
    *("NIX_SSL_CERT_FILE", "AWS_CA_BUNDLE", "NPM_CONFIG_CAFILE", "npm_config_cafile"),
    *("PIP_FIND_LINKS", "PIP_CONSTRAINT", "UV_FIND_LINKS", "UV_CONSTRAINT", "TERMINFO"),
    *("PLAYWRIGHT_BROWSERS_PATH", "PUPPETEER_CACHE_DIR", "CYPRESS_CACHE_FOLDER"),
)
# The caller's variables that pass, unless they look secret.
PASSED = frozenset(
    """
    PATH USER LOGNAME SHELL LANG LANGUAGE TZ CI EDITOR VISUAL PAGER MANPAGER MANPATH LESS EMAIL
    TERM COLORTERM COLORFGBG TERM_PROGRAM TERM_PROGRAM_VERSION TERMINFO_DIRS COLUMNS LINES
    NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE LS_COLORS LSCOLORS
    CC CXX AR LD CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
    LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH MAKEFLAGS SOURCE_DATE_EPOCH OMP_NUM_THREADS
    SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET LOCALE_ARCHIVE CUDA_HOME CUDA_VISIBLE_DEVICES
    VIRTUAL_ENV VIRTUAL_ENV_PROMPT CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_VERSION RBENV_VERSION
    NODENV_VERSION NODE_ENV NODE_OPTIONS NODE_PATH JAVA_HOME GEM_PATH RUSTFLAGS RUSTDOCFLAGS
    GOROOT GOFLAGS GOPROXY GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOTOOLCHAIN GOOS GOARCH
    GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_PAGER GIT_TERMINAL_PROMPT GIT_MERGE_AUTOEDIT
    GIT_OPTIONAL_LOCKS JJ_USER JJ_EMAIL JJ_EDITOR HF_ENDPOINT
    """.split()  # noqa: SIM905
).union(PATH_VARIABLES)
PASSED_PREFIXES = (
    *("LC_", "GIT_AUTHOR_", "GIT_COMMITTER_", "PYTHON", "PIP_", "UV_", "NPM_CONFIG_", "COREPACK_"),
    *("YARN_", "CARGO_", "RUST_", "RUSTUP_", "CGO_", "CMAKE_"),
)
# A tool's setting that ends so names a place on the host that it writes or that holds a login.
# Without it the tool turns to the private HOME.
HOST_PLACES = (
    *("_DIR", "_HOME", "_FOLDER", "CACHE", "_PREFIX", "CACHEPREFIX", "USERBASE", "_ROOT"),
    *("_CONFIG_FILE", "USERCONFIG", "GLOBALCONFIG", "_CLIENT_CERT", "_USERNAME", "_LOG_FILE"),
)

# Variables that every command gets, unless its caller, its policy or `--env` has another value.
VARIABLES = {
    # An environment in the private HOME would outlast its session, and be its siblings' too.
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "PIPENV_VENV_IN_PROJECT": "1",
    "HATCH_ENV_TYPE_VIRTUAL_PATH": ".venv",
    # A hard link to a shared cache would carry a session's edit to the others.
    "UV_LINK_MODE": "clone" if sys.platform == "darwin" else "copy",
    "PNPM_CONFIG_PACKAGE_IMPORT_METHOD": "clone-or-copy",
}
# For tools that ignore TMPDIR, where /tmp is the host's. Each value follows the private one's path.
TEMPORARY = {
    "TMUX_TMPDIR": "",
    "XDG_RUNTIME_DIR": "/.",  # pnpm's lock. It refuses a link, and that path is one
    "CLAUDE_CODE_TMPDIR": "",
    "xcrun_db": "/xcrun_db",
    "TMPPREFIX": "/zsh",
    "SCREENDIR": "/screen",
    "CLANG_MODULE_CACHE_PATH": "/clang",
}
# The JVM takes its home from the account, and ignores TMPDIR.
JAVA_OPTIONS = '-Duser.home="{home}" -Djava.io.tmpdir="{tmp}"'
# Variables that only turn telemetry or prompts off, whichever tool reads them.
OPT_OUTS = (
    *("DO_NOT_TRACK", "*TELEMETRY*", "*_NO_ANALYTICS", "*_ANALYTICS", "*_DISABLE_ERROR_REPORTING"),
    *("DISABLE_ERROR_REPORTING", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CHECKPOINT_DISABLE"),
    *("*NO_UPDATE_NOTIFIER", "*_NO_UPDATE_CHECK", "*_USAGE_STATS", "*_DISABLE_USAGE_REPORTING"),
    *("DOTNET_NOLOGO", "HUSKY", "DEBIAN_FRONTEND", "NONINTERACTIVE"),
)
# Variables for a project that has this file at its top.
IF_PRESENT = {
    # A linked worktree. turbo would keep its cache in the main one.
    ".git": {"TURBO_CACHE_DIR": ".turbo/cache"},
    # Yarn's Plug'n'Play would name the private HOME's cache there, by a path relative to the view.
    ".pnp.cjs": {"YARN_ENABLE_GLOBAL_CACHE": "false"},
}

_CACHE = "Library/Caches" if sys.platform == "darwin" else ".cache"
# Downloads and data in the real home that hold no secret. The private HOME links to their entries.
SHARED = (
    *(f"{_CACHE}/ms-playwright", f"{_CACHE}/ms-playwright-go", f"{_CACHE}/Cypress"),
    *(".cache/puppeteer", ".cache/selenium", ".cache/node/corepack/v1", f"{_CACHE}/node-gyp"),
    *(".terminfo", ".local/share/terminfo", ".fonts", ".local/share/fonts"),
    *(".local/share/uv/python", ".gradle/jdks"),
)

PNPM_HOME = "Library/pnpm" if sys.platform == "darwin" else ".local/share/pnpm"
# Before version 11, pnpm reads this file in place of PNPM_CONFIG_ variables.
PNPM_SETTINGS = "Library/Preferences/pnpm/rc" if sys.platform == "darwin" else ".config/pnpm/rc"

# Agents' files in the private HOME that have a table keyed by path, and that table's name.
KEYED_BY_PATH = {
    ".claude.json": "projects",
    ".codex/config.toml": "projects",
    ".gemini/trustedFolders.json": None,
    ".pi/agent/trust.json": None,
}

# The rest is for a view that is not at the project's own path. Names are fnmatch patterns.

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
# How make and shells, Ninja and URLs write a space in a path.
ESCAPED_SPACES = (b"\\ ", b"$ ", b"%20")
# The endings of a build's files that need that. One written for the view's path has none of it.
SPLIT_AT_SPACES = (b"Makefile", b"Makefile2", b".make", b".ninja")
# Binaries with no checksum or signature, in which a path can be replaced by one as long: ELF,
# archives, rustc's metadata and incremental cache, and Ninja's dependencies.
PATCHABLE = (b"\x7fELF", b"!<arch>\n", b"rust\0\0\0", b"RSIC", b"# ninjadeps\n")
# What gives away a binary's compiler, and the flag that keeps the path out of it.
PATH_FLAGS = (
    (b"Go buildinf:", "go build -trimpath"),
    (b"/rustc/", "RUSTFLAGS=--remap-path-prefix=$PWD=."),
    (b"debug_info", "cc -ffile-prefix-map=$PWD=."),
)
