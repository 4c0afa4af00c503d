"""Reading what XLA made of a program."""

import re


def made_inside_loops(text, shape):
    """Name the copies and kernels, in any loop or whatever it calls, that give an array of this shape."""
    parts = {found[1]: found[0] for found in re.finditer(r"^(%\S+) .*?^}", text, re.S | re.M)}
    inside, waiting = set(), re.findall(r"body=(%[\w.-]+)", text)
    while waiting:
        if (name := waiting.pop()) not in inside:
            inside.add(name)
            lines = (line for line in parts[name].splitlines() if " fusion(" not in line)
            waiting += parts.keys() & re.findall(r"%[\w.-]+", "\n".join(lines))
    return re.findall(
        rf"(\S+) = \w+\[{shape}\S* (?:copy|fusion)\(", "\n".join(parts[name] for name in inside)
    )
