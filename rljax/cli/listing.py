"""`rljax list`."""

from rljax import envs
from rljax.cli.train import AGENTS, headline
from rljax.config import check_name


def run(words: list[str]) -> int:
    topics = [check_name("list", word, ("agents", "envs", "environments")) for word in words] or [
        "agents",
        "envs",
    ]
    sections = []
    if "agents" in topics:
        sections.append(["Agents", *(f"{name:<11}{headline(agent)}" for name, agent in AGENTS.items())])
    if topics != ["agents"]:
        sections.append(["Environments", *envs.names()])
    print("\n\n".join("\n  ".join(lines) for lines in sections))
    return 0
