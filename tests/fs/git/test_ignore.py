import random
import re
from io import BytesIO
from itertools import product

from dulwich.ignore import IgnoreFilter, read_ignore_patterns

from deltabox_fs.git.ignore import IgnoreFile, is_ignored
from deltabox_fs.paths import ancestors

DIRECTORIES = [b"/".join(p) for n in (1, 2, 3) for p in product([b"a", b"b", b"ab"], repeat=n)]


def random_pattern(generator):
    parts = generator.choices(["a", "b", "ab", "*", "?", "[ab]", "a*", "\\b"], k=2)
    shape = generator.choice(["{}", "{}/", "/{}", "{}/{}", "/{}/{}/", "**/{}", "{}/**/{}", "{} "])
    return generator.choice(["", "", "!"]) + shape.format(*parts)


def test_random_patterns_ignore_the_directories_that_git_and_dulwich_ignore(box):
    generator = random.Random(6)
    box.host("git init -q; mkdir -p " + b" ".join(DIRECTORIES).decode())
    for _ in range(60):
        content = "".join(random_pattern(generator) + "\n" for _ in range(3)).encode()
        box.write({".gitignore": content})
        asked = b"\n".join(DIRECTORIES)
        expected = box.host("git check-ignore --stdin || :", input=asked, text=False).split()
        files = [IgnoreFile(b"", content)]
        other = IgnoreFilter(read_ignore_patterns(BytesIO(content)))
        named = {each for each in DIRECTORIES if is_ignored(files, each)}
        assert with_all_below(named) == expected, content
        if not re.search(rb"/\*/?\n", content):  # dulwich, unlike git, has `a/*` match `a/`
            named = {each for each in DIRECTORIES if other.is_ignored(each + b"/")}
            assert with_all_below(named) == expected, content


def with_all_below(named):
    return [each for each in DIRECTORIES if not named.isdisjoint([each, *ancestors(each)])]
