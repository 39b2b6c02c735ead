"""Real Harbor trials of the real bingo, with scratch folders in place of a container.

BINGO_BIN names the binary.
"""

# ruff: noqa: ANN001, ANN002, ANN003, ANN201, ANN202, ANN204, ANN205

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.models.trajectories import Trajectory
from harbor.models.trial.config import TrialConfig
from harbor.trial.trial import Trial

REPOSITORY = Path(__file__).resolve().parents[2]
BINGO = Path(os.environ.get("BINGO_BIN", REPOSITORY / "target/debug/bingo")).resolve()
KEY = "sk-ant-test-4f9a1c77d2e0"
USAGE = {"input": 1000, "output": 20, "cached": 400}
DONE = {"text": "Done.", "usage": USAGE}


def bash(command):
    return {"tools": [{"name": "bash", "input": {"command": command}}], "usage": USAGE}


class Folders(BaseEnvironment):
    """Moves the container's paths under `root`. As in Docker, a cancelled command runs on."""

    def __init__(self, *args, root, **kwargs):
        self.root = Path(root)
        super().__init__(*args, **kwargs)

    @staticmethod
    def type():
        return "folders"

    def _validate_definition(self):
        pass

    def local(self, text):
        return re.sub(r"(?<![\w/.-])(?=/(installed-agent|logs|tests)\b)", str(self.root), text)

    async def start(self, force_build):
        for folder in ("app", "home", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / folder).mkdir(parents=True)

    async def stop(self, delete):
        pass

    async def upload_file(self, source_path, target_path):
        shutil.copyfile(source_path, self.local(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self.local(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copyfile(self.local(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self.local(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        with (self.root / "commands").open("a") as commands:
            print(command, file=commands)
        variables = {
            name: self.local(value) for name, value in (self._merge_env(env) or {}).items()
        }
        ended = await asyncio.to_thread(
            subprocess.run,
            ["bash", "-c", self.local(command)],
            cwd=self.root / "app",
            env={"PATH": "/usr/bin:/bin", "HOME": str(self.root / "home"), **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_sec,
        )
        return ExecResult(stdout=ended.stdout, stderr=ended.stderr, return_code=ended.returncode)


class Trials(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.root = self.scratch / "root"
        self.logs = self.scratch / "trials/trial/agent"
        variables = {"PATH": "/usr/bin:/bin", "HOME": str(self.scratch), "HARBOR_TELEMETRY": "0"}
        # Otherwise LiteLLM, which Harbor imports, fetches its prices from the internet.
        variables["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
        self.enterContext(mock.patch.dict(os.environ, variables, clear=True))

    def script(self, *replies):
        path = self.scratch / "replies.json"
        path.write_text(json.dumps(replies))
        return f"script/{path}"

    def serve(self, *replies):
        script = self.script(*replies).removeprefix("script/")
        command = [sys.executable, REPOSITORY / "scripts/scripted_model.py", script]
        server = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(server.kill)
        os.environ["ANTHROPIC_BASE_URL"] = server.stdout.readline().strip()
        os.environ["ANTHROPIC_API_KEY"] = KEY
        return "anthropic/claude-opus-5-6"

    def trial(self, model, instruction="Do it.", check="true", timeout=60, **kwargs):
        task = self.scratch / "task"
        (task / "environment").mkdir(parents=True)
        (task / "tests").mkdir()
        (task / "instruction.md").write_text(instruction)
        (task / "task.toml").write_text(f"[agent]\ntimeout_sec = {timeout}\n")
        (task / "tests/test.sh").write_text(
            f"#!/bin/bash\nif {check}; then echo 1; else echo 0; fi"
            f" >{self.root}/logs/verifier/reward.txt\n"
        )
        config = TrialConfig(
            task={"path": task},
            trial_name="trial",
            trials_dir=self.scratch / "trials",
            agent={
                "import_path": "bingo_harbor:Bingo",
                "model_name": model,
                "kwargs": {"binary": str(BINGO), **kwargs},
            },
            environment={"import_path": f"{__name__}:Folders", "kwargs": {"root": str(self.root)}},
        )

        async def run():
            return await (await Trial.create(config)).run()

        return asyncio.run(run())

    def trajectory(self):
        return Trajectory.model_validate_json((self.logs / "trajectory.json").read_text())

    def assert_solved(self, result):
        self.assertIsNone(result.exception_info)
        self.assertEqual(result.verifier_result.rewards, {"reward": 1})

    def assert_requests(self, result, count):
        spent = result.agent_result
        self.assertEqual(
            (spent.n_input_tokens, spent.n_cache_tokens, spent.n_output_tokens),
            (1000 * count, 400 * count, 20 * count),
        )

    def test_a_task_is_solved_and_priced_and_no_key_is_written(self):
        model = self.serve(bash("env >seen"), DONE)
        os.environ["OPENAI_API_KEY"] = "sk-other-77d2e04f9a1c"
        result = self.trial(model, check="test -s seen", reasoning_effort="high", max_cost=5)

        self.assert_solved(result)
        self.assert_requests(result, 2)
        printed = json.loads((self.logs / "result.json").read_text())
        self.assertAlmostEqual(result.agent_result.cost_usd, printed["costUsd"])
        self.assertEqual(os.listdir(self.root / "app"), ["seen"])
        self.assertIn("--effort high", (self.root / "commands").read_text())
        for path in self.scratch.rglob("*"):
            if path.is_file() and path.name != "bingo":
                self.assertNotRegex(path.read_text(errors="replace"), f"{KEY}|sk-other", path)
        steps = [step for step in self.trajectory().steps if step.source == "agent"]
        self.assertEqual(steps[0].tool_calls[0].arguments, {"command": "env >seen"})
        self.assertEqual([step.metrics.prompt_tokens for step in steps], [1000, 1000])
        self.assertEqual(steps[-1].message, "Done.")

    def assert_stays_text(self, instruction):
        self.assert_solved(self.trial(self.script(DONE), instruction, check="test ! -e ran"))
        self.assertEqual(self.trajectory().steps[0].message, instruction)

    def test_a_slash_and_shell_syntax_stay_text(self):
        self.assert_stays_text("/help $(touch ran) `touch ran` '\" $HOME @a\n\u2028你好")

    def test_a_bang_stays_text(self):
        self.assert_stays_text("!touch ran")

    def test_a_hyphen_stays_text(self):
        self.assert_stays_text("--version")

    def test_a_timeout_stops_bingo_before_the_check_and_keeps_its_usage(self):
        model = self.script(bash("echo $$ >pid; sleep 40"), DONE)
        result = self.trial(model, check="test -s pid && ! kill -0 $(cat pid)", timeout=5)

        self.assertEqual(result.exception_info.exception_type, "AgentTimeoutError")
        self.assertEqual(result.verifier_result.rewards, {"reward": 1})
        self.assert_requests(result, 1)
        self.assertEqual(self.trajectory().final_metrics.total_prompt_tokens, 1000)

    def test_a_spent_budget_is_a_failure_with_its_cost(self):
        result = self.trial(self.serve(bash("echo rate limit"), DONE), max_cost=0.0001)

        self.assertEqual(result.exception_info.exception_type, "NonZeroAgentExitCodeError")
        self.assertIn("maxCost", result.exception_info.exception_message)
        self.assert_requests(result, 1)
        self.assertGreater(result.agent_result.cost_usd, 0)

    def test_a_sub_agent_is_counted_and_linked(self):
        call = {"tools": [{"name": "agent", "input": {"prompt": "Scout."}}], "usage": USAGE}
        result = self.trial(self.script({**DONE, "when": "Scout."}, call, DONE))

        self.assert_requests(result, 3)
        trajectory = self.trajectory()
        [child] = trajectory.subagent_trajectories
        [step] = [step for step in trajectory.steps if step.tool_calls]
        [reference] = step.observation.results[0].subagent_trajectory_ref
        self.assertEqual(reference.trajectory_id, child.trajectory_id)

    def test_a_withdrawn_reply_is_left_out_and_a_malformed_call_is_kept(self):
        cut = {"text": "Never finished.", "chunks": 3, "cut_after": 2}
        self.assert_solved(
            self.trial(self.script(cut, {"tools": [{"name": "bash", "input": "{oops"}]}, DONE))
        )
        steps = [step for step in self.trajectory().steps if step.source == "agent"]
        self.assertEqual([step.message for step in steps], ["", "Done."])
        self.assertEqual(steps[0].tool_calls[0].arguments, {"raw": "{oops"})

    def test_only_a_service_in_its_own_session_lives_until_the_check(self):
        # Each answers once the check asks, and gives up after 20 seconds.
        service = "timeout 20 sh -c 'until test -e ask; do sleep 0.1; done; touch {}' &>/dev/null"
        start = f"setsid -f {service.format('kept')}; {service.format('killed')} & sleep 0.2"
        check = "touch ask && sleep 2 && test -e kept && test ! -e killed"
        self.assert_solved(self.trial(self.script(bash(start), DONE), check=check))

    def test_web_tools_can_be_denied(self):
        self.serve(DONE)
        fetch = {"tools": [{"name": "fetch", "input": {"url": os.environ["ANTHROPIC_BASE_URL"]}}]}
        model = self.script(fetch, DONE)
        self.assert_solved(self.trial(model, disable_web_search=True))
        [denial] = json.loads((self.logs / "result.json").read_text())["denials"]
        self.assertEqual(denial["tool"], "fetch")

    def test_a_missing_key_is_named(self):
        result = self.trial("anthropic/claude-opus-5-6")
        self.assertIn("ANTHROPIC_API_KEY", result.exception_info.exception_message)

    def test_a_missing_binary_is_explained(self):
        result = self.trial(self.script(DONE), binary=str(self.scratch / "none"))
        self.assertIn("--ak binary=PATH", result.exception_info.exception_message)

    def test_a_binary_for_another_system_is_explained(self):
        binary = self.scratch / "foreign"
        binary.write_bytes(b"\xcf\xfa\xed\xfe\0\0\0\0")
        binary.chmod(0o755)
        result = self.trial(self.script(DONE), binary=str(binary))
        self.assertIn("does not run in the task's", result.exception_info.exception_message)


if __name__ == "__main__":
    unittest.main(warnings="ignore")
