"""Reproduce the literature's results, and print what was expected beside what was obtained.

Usage: python -m benchmarks.reference. The exit status is 1 if any of them disagree.
"""

import argparse
import inspect
import platform
import sys
from pathlib import Path

import jax

from benchmarks import (
    reference_bandits,
    reference_gradients,
    reference_linear,
    reference_planning,
    reference_tabular,
)
from benchmarks.reference_checks import Check, Study

PARTS: dict[str, list[Study]] = {
    "Planning": reference_planning.STUDIES,
    "Prediction and control": reference_tabular.STUDIES,
    "Bandits": reference_bandits.STUDIES,
    "Policy gradients and exploration": reference_gradients.STUDIES,
    "Linear approximation": reference_linear.STUDIES,
}
STUDIES = [study for studies in PARTS.values() for study in studies]
PAGE = "published"

INTRODUCTION = """\
# Published results

rljax reproduces the field's standard problems and experiments. One command writes this page and its pictures:

```sh
.venv/bin/python -m benchmarks.reference --out docs    # About 3 minutes; --only TEXT runs a part.
```

Here {agreed} of {total} rows agree, with {setup}. CI checks every row.

"S&B" is Sutton & Barto, *Reinforcement Learning: An Introduction*, 2nd edition (2018). The sources define the
problems, and mostly show their results as plots. So unless a row says "published", its expected value was
computed in float64, or simulated, by code that shares nothing with rljax. A simulated one comes with its
standard error, and may be missed by four standard errors of the difference. The deep agents need long
training: their [scores](scores.md) have a page of their own.
"""


def section(study: Study, out: Path) -> tuple[str, list[Check]]:
    """Run a study, save any picture that it draws, and return its Markdown and its checks."""
    title, _, source = (inspect.getdoc(study) or "").partition("\n\n")
    checks, picture = [], ""
    for finding in study():
        if isinstance(finding, Check):
            checks.append(finding)
        else:
            path = f"{PAGE}/{study.__name__.replace('_', '-')}.png"
            finding.savefig(out / path, dpi=80)
            picture = f"\n![{title.rstrip('.')}]({path})\n"
    rows = [("Quantity", "Expected", "Obtained", "Allowed", "Agrees"), ("---",) * 5]
    rows += [(*check[:4], "yes" if check.holds else "**NO**") for check in checks]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"### {title.rstrip('.')}\n\n{source}\n\n{table}{picture}", checks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the parts or studies whose name has this text")
    parser.add_argument("--out", type=Path, default=Path("build"), help="where the page and pictures go")
    options = parser.parse_args()
    chosen = {
        part: [study for study in studies if options.only.lower() in f"{part} {study.__name__}".lower()]
        for part, studies in PARTS.items()
    }
    if not any(chosen.values()):
        parser.error(f"--only matches none of: {', '.join(study.__name__ for study in STUDIES)}")

    (options.out / PAGE).mkdir(parents=True, exist_ok=True)
    sections, checks = [], []
    for part, studies in chosen.items():
        for place, study in enumerate(studies):
            text, found = section(study, options.out)
            sections.append(text if place else f"## {part}\n\n{text}")
            checks += found
            print(sections[-1], flush=True)

    agreed = sum(check.holds for check in checks)
    if not options.only:
        versions = f"Python {platform.python_version()} and jax {jax.__version__} ({jax.default_backend()})"
        introduction = INTRODUCTION.format(agreed=agreed, total=len(checks), setup=versions)
        (options.out / f"{PAGE}.md").write_text("\n".join([introduction, *sections]), encoding="utf-8")
    print(f"{agreed} of {len(checks)} agree. The pictures are in {options.out / PAGE}.")
    return int(agreed < len(checks))


if __name__ == "__main__":
    sys.exit(main())
