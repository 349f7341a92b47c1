"""One valid login across the host and all sessions. A shell plays the agent."""

import http.server
import json
import shlex
from base64 import urlsafe_b64encode

import pytest

from tests.support.facilities import require_program
from tests.support.model import scripted_model, use_model
from tests.support.servers import serving
from tests.support.trees import write_files

CLAUDE, CODEX, PI = ".claude/.credentials.json", ".codex/auth.json", ".pi/agent/auth.json"


def claude(n, **more):
    tokens = {"accessToken": f"access{n}", "refreshToken": f"refresh{n}", "expiresAt": 1000 + n}
    return {"claudeAiOauth": tokens | {"scopes": ["user:inference"]} | more}


def codex(n, account="mine"):
    tokens = {name: f"{name}{n}" for name in ("id_token", "access_token", "refresh_token")}
    stamp = f"2026-01-0{n}T00:00:00Z"
    return {
        "OPENAI_API_KEY": None,
        "tokens": tokens | {"account_id": account},
        "last_refresh": stamp,
    }


def pi(n):
    return {
        "anthropic": {"type": "oauth", "access": f"a{n}", "refresh": f"r{n}", "expires": 10 + n}
    }


class Agent:
    def __init__(self, box, name, path, login):
        self.box, self.flags, self.path, self.login = box, ("--profile", name), path, login
        self.save_outside(login(1))

    def saving(self, login):
        return f"echo {shlex.quote(json.dumps(login))} > ~/{self.path}"

    def save_inside(self, login, **options):
        self.box.sh(self.saving(login), "s", *self.flags, **options)

    def save_outside(self, login):
        write_files(
            self.box.home, {self.path: login if isinstance(login, str) else json.dumps(login)}
        )

    def inside(self, **options):
        text = self.box.sh(f"cat ~/{self.path} || true", "s", *self.flags, **options)
        return json.loads(text or "null")

    def outside(self):
        return json.loads((self.box.home / self.path).read_text() or "null")


@pytest.fixture(
    params=[("claude", CLAUDE, claude), ("codex", CODEX, codex), ("pi", PI, pi)], ids=lambda p: p[0]
)
def agent(box, request):
    return Agent(box, *request.param)


def test_a_refresh_on_either_side_reaches_the_other_and_every_project(box, agent):
    (other := box.root / "other").mkdir()
    assert agent.inside(cwd=other) == agent.login(1)
    agent.save_inside(agent.login(2))
    assert agent.outside() == agent.login(2)
    assert (box.home / agent.path).stat().st_mode & 0o777 == 0o600
    assert json.loads(
        box.run("exec", "s", "--shell", "--", f"cat ~/{agent.path}", cwd=other).stdout
    ) == agent.login(2)
    agent.save_outside(agent.login(3))
    assert agent.inside() == agent.inside(cwd=other) == agent.login(3)
    (box.home / agent.path).unlink()
    assert agent.inside() is None and not (box.home / agent.path).exists()


def test_a_refresh_crosses_while_the_agent_runs(box):
    agent = Agent(box, "claude", CLAUDE, claude)
    script = f"{agent.saving(claude(2))}; until grep -q refresh3 ~/{CLAUDE}; do sleep 0.05; done"
    running = box.spawn("run", *agent.flags, "--", "sh", "-c", script)
    box.host(f"until grep -q refresh2 ~/{CLAUDE}; do sleep 0.05; done", timeout=60)
    agent.save_outside(claude(3))
    assert running.wait(60) == 0


@pytest.mark.parametrize(
    "blank", ["", "{}", '{"claudeAi', claude(0, accessToken="", refreshToken="")]
)
def test_a_blanked_file_never_replaces_the_valid_login(box, blank):
    agent = Agent(box, "claude", CLAUDE, claude)
    agent.save_inside(claude(2))
    agent.save_outside(blank)
    assert agent.inside() == agent.outside() == claude(2)
    agent.save_inside(claude(0, accessToken="", refreshToken=""))
    assert agent.outside() == agent.inside() == claude(2)
    agent.save_outside(blank)  # again, so that token is dead, and the person must see so
    assert agent.inside() == claude(2)
    assert "refresh2" not in (box.home / CLAUDE).read_text()


def test_a_refresh_that_no_helper_saw_is_found_later(box):
    agent = Agent(box, "codex", CODEX, codex)
    copy = box.sh(f"echo ~/{CODEX}", "default", *agent.flags).strip()
    write_files(box.root, {copy: json.dumps(codex(2))})
    agent.save_outside("")
    assert agent.inside() == agent.outside() == codex(2)


def test_nothing_but_tokens_is_taken_from_a_session(box, agent):
    planted = agent.login(2) | {"apiKeyHelper": "made-up", "other": {"refresh": "x", "access": "y"}}
    for value in planted.values():
        if isinstance(value, dict):
            value |= {"key": "!made-up", "scopes": ["wider"]}
    agent.save_inside(planted)
    assert agent.outside() == agent.login(2)


@pytest.mark.parametrize(
    "login",
    [
        codex(2, "another"),
        codex(1) | {"tokens": codex(3)["tokens"]},
        {"OPENAI_API_KEY": "theirs"},
        [],
        codex(3) | {"tokens": codex(3)["tokens"] | {"access_token": "!run me"}},
    ],
    ids=["another account", "older", "a key", "no object", "no token"],
)
def test_what_is_no_refresh_leaves_the_real_login_alone(box, login):
    agent = Agent(box, "codex", CODEX, codex)
    agent.save_outside(codex(2))
    agent.save_inside(login)
    assert agent.outside() == codex(2)


def test_a_login_made_inside_stays_inside_and_outlasts_a_refresh_of_another(box):
    agent = Agent(box, "pi", PI, pi)
    own = {"openai": {"type": "api_key", "key": "made-up"}}
    agent.save_inside(pi(1) | own)
    agent.save_outside(pi(2))
    assert agent.inside() == pi(2) | own and agent.outside() == pi(2)
    agent.save_outside({})  # as pi logs out
    assert agent.inside() == own


def test_a_login_made_inside_outlasts_a_file_that_was_always_blank(box):
    agent = Agent(box, "claude", CLAUDE, lambda n: claude(n, accessToken="", refreshToken=""))
    agent.save_inside(claude(2))
    agent.save_outside("{}")
    assert agent.inside() == claude(2) and agent.outside() == {}


class _Issuer(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.asked.append(self.rfile.read(int(self.headers["Content-Length"])))
        fresh = {"id_token": jwt(4e9), "access_token": jwt(4e9), "refresh_token": "rotated"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(fresh).encode())


def jwt(expiry):
    claims = {"exp": int(expiry), "https://api.openai.com/auth": {"chatgpt_account_id": "mine"}}
    return f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.made-up"


def test_a_refresh_by_the_real_codex_reaches_the_real_file(box):
    require_program("codex")
    box.git_project({"a": ""})
    expired = codex(1)
    expired["tokens"] |= {"id_token": jwt(1), "access_token": jwt(1)}
    agent, issuer = (
        Agent(box, "codex", CODEX, lambda _: expired),
        http.server.HTTPServer(("127.0.0.1", 0), _Issuer),
    )
    issuer.asked = []
    with scripted_model() as model, serving(issuer) as port:
        flags = *use_model(box, model), "--allow-host", f"127.0.0.1:{port}"
        del box.env["CODEX_API_KEY"]
        url = f"CODEX_REFRESH_TOKEN_URL_OVERRIDE=http://127.0.0.1:{port}/"
        box.run(
            "run",
            *flags,
            "--env",
            url,
            "--timeout",
            "20",
            "--",
            "codex",
            "exec",
            "hello",
            status=None,
        )
    assert b"refresh_token1" in issuer.asked[0]
    assert agent.outside()["tokens"]["refresh_token"] == "rotated"
