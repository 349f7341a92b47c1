"""The self-test passes for an ordinary user, with and without namespaces."""

import pytest

from tests.support.hosts import lacking


@pytest.mark.parametrize("refused", [False, True], ids=["namespaces", "no namespaces"])
def test_the_self_test_passes(refused, capsys):
    with lacking(namespaces=refused) as box, capsys.disabled():
        box.run("doctor", "--self-test", timeout=900)
        box.sh("true", "s")
        status = box.json("status", "s")
        gaps = [gap.partition(":")[0] for gap in status["gaps"]]
        print(f"\nview: {status['view']}; gaps: {', '.join(gaps) or 'none'}")
        assert ("namespaces" in gaps) == refused
