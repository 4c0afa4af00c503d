"""`rljax list`."""

from collections.abc import Callable

from rljax import envs
from rljax.cli.solve import MODELS
from rljax.cli.train import AGENTS, headline
from rljax.config import check_name
from rljax.dp.tables import TOY_TEXT

_OTHER_ENVS = (
    "smax/3m and the other SMAX scenarios, with jaxmarl",
    "ALE/Pong-v5 and the other Atari games, with ale-py",
    "LunarLander-v3 and any other Gymnasium id; gymnasium:CartPole-v1 is Gymnasium's and not gymnax's",
)


def run(words: list[str]) -> int:
    sections: dict[str, Callable[[], list[str]]] = {
        "agents": lambda: ["Agents", *(f"{name:<22}{headline(agent)}" for name, agent in AGENTS.items())],
        "envs": lambda: ["Environments", *envs.names(), *_OTHER_ENVS],
        "models": lambda: [
            "Models",
            *(f"{name:<22}{headline(make)}" for name, make in MODELS.items()),
            *TOY_TEXT,
        ],
    }
    asked = [check_name("list", word, (*sections, "environments")) for word in words]
    topics = [
        topic
        for topic in sections
        if not asked or topic in asked or (topic == "envs" and "environments" in asked)
    ]
    print("\n\n".join("\n  ".join(sections[topic]()) for topic in topics))
    return 0
