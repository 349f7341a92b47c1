"""One field of an operation is a keyword, a flag and an RPC parameter."""

import ast
import inspect
from argparse import ArgumentParser

import pytest

import deltabox
from deltabox import aio
from deltabox.cli.arguments import add_flags, flag_values
from deltabox.rpc.methods import Method
from deltabox.rpc.protocol import checked
from deltabox.sdk import operations


class Rebase(operations.Commit):
    _: "KW_ONLY"  # noqa: F821
    rebase: bool = operations.option(False, "replay the session's git commits")


@operations.takes(Rebase)
def commit(self, given) -> dict:
    return vars(given)


def test_a_new_option_reaches_each_front_end():
    assert commit(None)["rebase"] is False
    parser = ArgumentParser()
    add_flags(parser.add_argument, Rebase)
    from_flags = flag_values(parser.parse_args(["--rebase", "--no-merge"]), Rebase)
    from_rpc = checked({"rebase": True, "merge": False}, Method(commit).fields)
    for given in from_flags, from_rpc:
        assert commit(None, **given) == commit(None) | {"rebase": True, "merge": False}


def test_the_landing_loop_ignores_no_flag_of_commit():
    """It always syncs, and the verb refuses paths and hunks."""
    commit_only = operations.Commit.fields.keys() - operations.Land.fields.keys()
    assert commit_only == {"paths", "hunks", "sync"}


def test_a_wrong_call_raises_as_that_of_any_function(session):
    with pytest.raises(TypeError, match=r"Session.commit\(\) got an unexpected keyword .*'synk'"):
        session.commit(synk=True)
    with pytest.raises(TypeError, match="positional"):
        session.commit(None, "a message")
    with pytest.raises(TypeError, match="'command'"):
        session.exec()


def test_the_async_form_has_the_same_signature():
    signature = inspect.signature(aio.Session.commit)
    assert signature == inspect.signature(deltabox.Session.commit)
    assert signature.parameters["merge"].default is True


def test_a_type_checker_sees_which_fields_are_required():
    """It takes any value but a call of `required` for a default."""
    for node in ast.parse(inspect.getsource(operations)).body:
        if isinstance(node, ast.ClassDef) and node.name not in ("Field", "Operation"):
            fields = getattr(operations, node.name).fields
            for line in node.body:
                if isinstance(line, ast.AnnAssign) and line.value:
                    seen = ast.unparse(line.value).startswith("required(")
                    assert seen == fields[line.target.id].required, (node.name, line.target.id)
