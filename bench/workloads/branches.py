"""Landing git commits in one line, and starting from another commit."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from bench.measure import SUBJECT, Result, Target, check, compare, run, sh
from bench.site import COMMAND, Site
from bench.workloads.crowds import CROWD, WORKTREES, timed, together
from bench.workloads.starting import WORKTREE

COMMITS = 3
GIT_LANDING = "until git rebase -q trunk && git push -q . HEAD:trunk; do :; done"


def rebasing(site: Site) -> Iterator[Result]:
    """Only the landings are timed. git's are on a branch that no worktree has checked out."""
    with site.copy_of(site.django) as project, ExitStack() as stack:
        files = sh(project, f"git ls-files 'django/db/*.py' | head -{CROWD}")[1].split()
        sessions = [stack.enter_context(site.session(project)) for _ in range(CROWD)]
        trees = [stack.enter_context(site.scratch()) for _ in range(CROWD)]
        run(project, "git", "branch", "trunk")
        for tree in trees:
            run(project, "git", "worktree", "add", "-q", "--detach", tree)

        def crowd(
            work: Callable[[int, str], object], land: Callable[[int], float], branch: str
        ) -> list[float]:
            for n, file in enumerate(files):
                work(n, f"echo '# more' >> {file}; git commit -qam more; " * COMMITS)
            old = sh(project, f"git rev-parse {branch}")[1].strip()
            samples = together(lambda n: [land(n)])
            landed = sh(project, f"git rev-list --no-merges {old}..{branch}; git status -s")[1]
            check(len(landed.splitlines()) == CROWD * COMMITS, "every commit, and a clean status")
            return samples

        contenders = {
            WORKTREES: partial(
                crowd,
                lambda n, script: sh(trees[n], script),
                lambda n: timed(trees[n], "sh", "-ec", GIT_LANDING),
                "trunk",
            ),
            SUBJECT: partial(
                crowd,
                lambda n, script: site.inside(project, sessions[n], script),
                lambda n: timed(project, COMMAND, "commit", sessions[n], "--rebase"),
                "HEAD",
            ),
        }
        target = Target(WORKTREES, 0.1, tail=True)
        yield compare(
            "eight sessions rebase three commits each", contenders, site.rounds(5), target
        )


def other_base(site: Site) -> Iterator[Result]:
    with site.copy_of(site.django) as project:
        names = sh(project, "git ls-files 'django/*.py' | head -100")[1].split()
        edit = f"for f in {' '.join(names)}; do echo '# other' >> $f; done"
        sh(project, f"git switch -qc other; {edit}; git commit -qam other; git switch -q -")
        sh(project, "sleep 1; git status -s")  # or git would read the files that it just wrote
        look = "grep", "-q", "# other", names[-1]

        def worktree() -> float:
            path = site.root / site.name()
            elapsed, _ = run(project, "git", "worktree", "add", "-q", "--detach", path, "other")
            run(project, "git", "worktree", "remove", path)
            return elapsed

        def start() -> list[float]:
            argv = "run", "--abort", "--base", "other", "--", *look
            return [site.deltabox(project, *argv)[0] for _ in range(5)][2:]

        contenders = {WORKTREE: worktree, SUBJECT: start}
        work = "run --abort --base, 100 files differ"
        yield compare(work, contenders, site.rounds(5), Target(WORKTREE, 1 / 5))
