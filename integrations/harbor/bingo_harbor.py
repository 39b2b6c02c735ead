"""bingo as an agent for Harbor, the harness of Terminal-Bench. See docs/guides/harbor.md.

Keys reach bingo only as variables, and the instruction only on stdin. Tokens, cost and the
trajectory come from the journals, so a run that failed or timed out has them too.
"""

import json
import shlex
import shutil
from pathlib import Path
from typing import Annotated, Any

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import (
    Agent,
    FinalMetrics,
    Metrics,
    Observation,
    ObservationResult,
    Step,
    SubagentTrajectoryRef,
    ToolCall,
    Trajectory,
)
from pydantic import Field

Json = dict[str, Any]

BINARY = "/installed-agent/bingo"
RUN = "/installed-agent/run"

# Only the chosen provider's variables enter the container.
VARIABLES = {
    "anthropic": ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"],
    "azure": ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_ENDPOINT"],
    "bedrock": ["AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"],
    "deepseek": ["DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL"],
    "foundry": [
        "ANTHROPIC_FOUNDRY_API_KEY",
        "ANTHROPIC_FOUNDRY_RESOURCE",
        "ANTHROPIC_FOUNDRY_BASE_URL",
    ],
    "gemini": ["GEMINI_API_KEY", "GEMINI_BASE_URL"],
    "groq": ["GROQ_API_KEY"],
    "llamacpp": ["LLAMACPP_BASE_URL"],
    "mistral": ["MISTRAL_API_KEY", "MISTRAL_BASE_URL"],
    "ollama": ["OLLAMA_BASE_URL"],
    "openai": ["OPENAI_API_KEY", "OPENAI_BASE_URL"],
    "openai-chat": ["OPENAI_API_KEY", "OPENAI_BASE_URL"],
    "openrouter": ["OPENROUTER_API_KEY", "OPENROUTER_BASE_URL"],
    "xai": ["XAI_API_KEY", "XAI_BASE_URL"],
}

SERVICES = (
    "Your work is checked after you exit, and your background commands are killed by then. "
    "If the task needs a process to stay running, start it in its own session, as in "
    "`setsid -f COMMAND >/tmp/NAME.log 2>&1 </dev/null`, and check that it is up."
)

# bingo exits within five seconds of SIGTERM.
STOP = f"""
pid=$(cat {RUN}/pid) && kill "$pid" || exit 0
for _ in 1 2 3 4 5 6; do sleep 1; kill -0 "$pid" || exit 0; done
kill -9 "$pid"
"""


class BingoOptions(InstalledAgentOptions):
    binary: str = Field(default="bingo", description="A Linux bingo: a path, or a name on PATH.")
    reasoning_effort: Annotated[str | None, Cli("--effort")] = None
    max_cost: Annotated[float | None, Cli("--max-cost")] = Field(
        default=None, gt=0, description="The budget of one task, in US dollars."
    )


class Bingo(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, reasoning_effort=True, native_web_tools=True)
    options_model = BingoOptions
    options: BingoOptions

    @staticmethod
    def name() -> str:
        return "bingo"

    def get_version_command(self) -> str:
        return f"{BINARY} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("bingo ")

    async def install(self, environment: BaseEnvironment) -> None:
        binary = shutil.which(Path(self.options.binary).expanduser())
        if binary is None:
            raise RuntimeError(
                f"no executable `{self.options.binary}` was found; "
                "name a Linux build of bingo with --ak binary=PATH"
            )
        await environment.upload_file(Path(binary).resolve(), BINARY)
        await self.exec_as_root(environment, f"chmod 755 {BINARY}")
        version = await environment.exec(self.get_version_command())
        if version.return_code != 0:
            raise RuntimeError(
                f"{binary} does not run in the task's container: "
                f"{version.stderr or version.stdout}\n"
                "It must be built for Linux, for the container's processor, "
                "and against a C library no newer than the container's."
            )
        # bingo trusts the system's roots, and slim images have none.
        roots = await environment.exec(
            "test -s /etc/ssl/certs/ca-certificates.crt || test -s /etc/pki/tls/certs/ca-bundle.crt"
        )
        if roots.return_code != 0:
            await self.ensure_system_dependencies(environment, ("ca_certificates",))

    @with_prompt_template
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        if not self.model_name or "/" not in self.model_name:
            raise ValueError("name the model as --model PROVIDER/NAME")
        command = self._command(self.model_name)
        variables = self._variables(self.model_name)
        await self._prepare(environment, instruction)

        try:
            # Not `exec_as_agent`: it logs base URLs, which can hold a password.
            ended = await environment.exec(command, env=variables)
        except BaseException:
            # A timeout cancels only Harbor's wait. bingo would go on spending, and
            # change files under the verifier.
            await environment.exec(STOP, timeout_sec=30)
            raise
        finally:
            await self._keep_journals(environment)

        if ended.return_code != 0:
            ended.stderr = await self._failure(environment)
            raise self._classify_exec_error("bingo --print", ended)

    def populate_context_post_run(self, context: AgentContext) -> None:
        paths = sorted(self.logs_dir.glob("sessions/*/journal.jsonl"))
        journals = [Journal(path) for path in paths]
        journals = [journal for journal in journals if journal.items]
        root = next((journal for journal in journals if not journal.parent), None)
        if root is None:
            return

        total = metrics([event for journal in journals for event in journal.spent])
        context.n_input_tokens = total.prompt_tokens
        context.n_cache_tokens = total.cached_tokens
        context.n_output_tokens = total.completion_tokens
        context.cost_usd = total.cost_usd

        agent = Agent(name="bingo", version=self.version() or "unknown", model_name=self.model_name)
        trajectory = root.trajectory(agent, journals)
        trajectory.final_metrics = FinalMetrics(
            total_prompt_tokens=total.prompt_tokens,
            total_cached_tokens=total.cached_tokens,
            total_completion_tokens=total.completion_tokens,
            total_cost_usd=total.cost_usd,
            total_steps=len(trajectory.steps),
        )
        text = json.dumps(trajectory.to_json_dict(), indent=2)
        (self.logs_dir / "trajectory.json").write_text(text)

    def _log(self, name: str) -> str:
        return shlex.quote(str(self.environment_logs_dir / name))

    def _command(self, model: str) -> str:
        flags = ["--print", "--permission-mode", "bypass", "--output-format", "result"]
        flags += ["-m", model, "--append-system-prompt", SERVICES]
        # This rule asks even in `bypass`, and nobody is there to answer.
        flags += ["--set", "rules.dangerous-command.enabled=false"]
        if self.options.disable_web_search:
            flags += ["--deny", "fetch", "--deny", "web_search"]
        return (
            f"echo $$ >{RUN}/pid; exec {BINARY} {shlex.join(flags)} {self.build_cli_flags()} - "
            f"<{RUN}/instruction >{self._log('result.json')} 2>{self._log('bingo.txt')}"
        )

    def _variables(self, model: str) -> dict[str, str]:
        provider = model.partition("/")[0]
        variables = {"BINGO_HOME": f"{RUN}/home"}
        for name in VARIABLES.get(provider, []):
            if value := self._get_env(name):
                variables[name] = value
        return variables

    async def _prepare(self, environment: BaseEnvironment, instruction: str) -> None:
        # Each step of a task starts afresh, so that no request is counted twice.
        # The mode lets in the task's user, who may not be root.
        await self.exec_as_root(environment, f"rm -rf {RUN} && mkdir -m 1777 {RUN}")
        copy = self.logs_dir / "instruction.txt"
        copy.write_bytes(instruction.encode())
        await environment.upload_file(copy, f"{RUN}/instruction")
        await self.exec_as_root(environment, f"chmod 644 {RUN}/instruction")

    async def _keep_journals(self, environment: BaseEnvironment) -> None:
        kept = self._log("sessions")
        # Journals are private to the container's user, and Harbor reads them as another.
        await environment.exec(
            f"rm -rf {kept}; cp -R {RUN}/home/sessions {kept} && chmod -R a+rX {kept}",
            timeout_sec=60,
        )

    async def _failure(self, environment: BaseEnvironment) -> str:
        """Only bingo's own error: Harbor would take a task's "rate limit" for the provider's."""
        printed = await environment.exec(f"cat {self._log('result.json')}")
        try:
            result = json.loads(printed.stdout or "")
        except ValueError:
            printed = await environment.exec(f"tail -n 5 {self._log('bingo.txt')}")
            return printed.stdout or ""
        return json.dumps(result.get("error") or result["status"])


class Journal:
    """What one session said, did and spent."""

    def __init__(self, path: Path) -> None:
        self.id = path.parent.name
        self.parent: Json = {}
        self.items: dict[str, Json] = {}
        # The events with a `usage`, each with the `round` that it came in.
        self.spent: list[Json] = []
        self._round = 0
        for line in path.read_bytes().splitlines():
            try:
                frame = json.loads(line)
            except ValueError:
                continue  # A kill can leave half a line.
            self._apply(frame.get("event", {}))

    def _apply(self, event: Json) -> None:
        match event.get("type"):
            case "sessionUpdated":
                self.parent = event["summary"].get("parent") or {}
            case "itemStarted" | "itemUpdated" | "itemCompleted":
                self.items[event["item"]["id"]] = event["item"]
                self._round = event["item"]["round"]
            case "turnRetrying":
                for item in event.get("dropped", []):
                    self.items.pop(item, None)
            case "turnUsage" | "compacted":
                self.spent.append({**event, "round": self._round})

    def trajectory(self, agent: Agent, journals: list["Journal"]) -> Trajectory:
        children = [journal for journal in journals if journal.parent.get("session") == self.id]
        # One reply is several items, and they share a round.
        groups: dict[object, list[Json]] = {}
        for item in self.items.values():
            body = item["body"]
            if body["kind"] in ("assistant", "reasoning", "toolCall") and "origin" not in body:
                groups.setdefault((item.get("turn"), item["round"]), []).append(item)
            elif body["kind"] in ("user", "toolCall"):
                groups[item["id"]] = [item]

        steps = [
            self._step(number, items, children) for number, items in enumerate(groups.values(), 1)
        ]
        nested = [child.trajectory(agent, journals) for child in children]
        return Trajectory(
            session_id=self.id,
            trajectory_id=self.id,
            agent=agent,
            steps=steps,
            subagent_trajectories=nested or None,
        )

    def _step(self, number: int, items: list[Json], children: list["Journal"]) -> Step:
        first = items[0]
        body = first["body"]
        step = Step(step_id=number, timestamp=first["startedAt"], source="agent", message="")
        if body["kind"] == "user":
            step.source = "user" if body["origin"]["kind"] in ("user", "agent") else "system"
            step.message = text_of(body["parts"])
            return step

        step.message = said(items, "assistant")
        step.reasoning_content = said(items, "reasoning") or None
        calls = [item for item in items if item["body"]["kind"] == "toolCall"]
        if calls:
            step.tool_calls = [tool_call(call["body"]) for call in calls]
            step.observation = Observation(results=[result_of(call, children) for call in calls])

        if "origin" in body:
            step.llm_call_count = 0  # A rule made this call, not the model.
            return step
        place = (first.get("turn"), first["round"])
        spent = [event for event in self.spent if (event.get("turn"), event["round"]) == place]
        if spent:
            step.model_name = spent[0].get("model")
            step.metrics = metrics(spent)
        return step


def metrics(events: list[Json]) -> Metrics:
    usages = [event["usage"] for event in events]
    costs = [usage["microDollars"] for usage in usages if "microDollars" in usage]
    return Metrics(
        prompt_tokens=sum(usage["input"] for usage in usages),
        cached_tokens=sum(usage["cached"] for usage in usages),
        completion_tokens=sum(usage["output"] for usage in usages),
        cost_usd=sum(costs) / 1e6 if costs else None,
    )


def said(items: list[Json], kind: str) -> str:
    return "\n\n".join(item["body"]["text"] for item in items if item["body"]["kind"] == kind)


def text_of(parts: list[Json]) -> str:
    return "\n".join(part.get("text", f"[{part['kind']}]") for part in parts)


def tool_call(body: Json) -> ToolCall:
    arguments = body["input"]
    if not isinstance(arguments, dict):
        arguments = {"raw": arguments}  # ATIF has no place for a malformed input.
    return ToolCall(tool_call_id=body["callId"], function_name=body["name"], arguments=arguments)


def result_of(call: Json, children: list[Journal]) -> ObservationResult:
    output = call["body"].get("output")
    started = [child.id for child in children if child.parent.get("item") == call["id"]]
    references = [SubagentTrajectoryRef(trajectory_id=child) for child in started]
    return ObservationResult(
        source_call_id=call["body"]["callId"],
        content=text_of(output["parts"]) if output else None,
        subagent_trajectory_ref=references or None,
    )
