from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_two_agent_demo_lands_both_edits_and_cleans_up(box):
    (scratch := box.root / "tmp").mkdir()
    output = box.host(f"'{EXAMPLES}/two-agents.sh'", env={"TMPDIR": str(scratch)})
    assert "shop.py: changed on both sides (by session prices)" in output
    result = output.rpartition("$ cat shop.py")[2]
    assert "PRICE = 12" in result and "TAX = 0.2" in result
    assert list(scratch.iterdir()) == []
