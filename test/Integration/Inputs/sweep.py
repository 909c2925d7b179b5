"""Runs `kernel-run --check` or `kernel-compile` on every combination of some arguments.

    sweep.py TOOL FILE.mlir [ARGUMENT]...

In an argument, {a|b} stands for each of a and b, and {8..32..8} for 8, 16, 24 and 32.
A run must succeed and leave nothing on stderr. Besides the tool's own flags there are:
"""

import argparse
import collections
import itertools
import re
import shlex
import string
import subprocess
import sys
import tempfile
from pathlib import Path

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
)
parser.add_argument("--define", default="", help='"A=1 B=2" replaces $A and ${B} in the file')
parser.add_argument("--entry", help="default: each public function in turn")
parser.add_argument("--shapes", default="", help='"8x4 4" gives --shape for each array')
parser.add_argument("--mnk", help="MxNxK gives the shapes of A and B")
parser.add_argument(
    "--check-launch-count",
    action="store_true",
    help="a function with `attributes {launches = N}` must run N launches",
)
parser.add_argument("--allow-error", help="a pattern for the errors that may reject a run")
parser.add_argument("--max-rejected", type=int, default=0, help="how many runs they may reject")


def expand_braces(argument):
    match = re.search(r"\{([^{}]*)\}", argument)
    if not match:
        return [argument]
    choices = match[1].split("|")
    if ".." in match[1] and len(choices) == 1:
        first, last, step = [*map(int, match[1].split("..")), 1][:3]
        choices = map(str, range(first, last + 1, step))
    before, after = argument[: match.start()], argument[match.end() :]
    return list(
        dict.fromkeys(x for choice in choices for x in expand_braces(before + choice + after))
    )


def run_entries(tool, file, arguments, directory):
    """Runs `tool` on each entry of `file`, and yields "passed", "rejected" or "failed"."""
    options, flags = parser.parse_known_args(arguments)
    text = Path(file).read_text()
    if options.define:
        definitions = dict(x.split("=", 1) for x in options.define.split())
        text = string.Template(text).substitute(definitions)
        file = Path(directory, Path(file).name)
        file.write_text(text)
    shapes = options.shapes.split()
    if options.mnk:
        m, n, k = options.mnk.split("x")
        shapes = [f"{m}x{k}", f"{k}x{n}", *shapes]
    flags += [f"--shape={shape}" for shape in shapes]
    if tool == "kernel-run":
        flags += ["--device=sim", "--check"]

    for entry in (
        [options.entry] if options.entry else re.findall(r"^func\.func @(\w+)", text, re.M)
    ):
        command = [tool, str(file), *flags, "--entry", entry]
        count = re.search(rf"@{entry}\([^{{]*attributes {{launches = (\d+)", text)
        command += ["--stats"] if options.check_launch_count else []
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        print(result.stdout, end="")
        if options.check_launch_count and count and f"launches: {count[1]}\n" not in result.stdout:
            result.stderr += (
                f"expected {count[1]} launches, not {re.findall('launches.*', result.stdout)}"
            )
        allowed_error = rf"\S+:\d+:\d+: error: .*({options.allow_error})"
        if result.returncode == 0 and not result.stderr:
            yield "passed"
        elif (
            options.allow_error
            and result.returncode == 1
            and re.match(allowed_error, result.stderr)
        ):
            yield "rejected"
        else:
            print(
                f"FAILED ({result.returncode}): {shlex.join(command)} # {options.define}",
                file=sys.stderr,
            )
            print(result.stderr, file=sys.stderr)
            yield "failed"


def main(run_combination):
    tool, first, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as directory:
        outcomes = collections.Counter(
            outcome
            for subject, *combination in itertools.product(*map(expand_braces, [first, *arguments]))
            for outcome in run_combination(tool, subject, combination, directory)
        )
    max_rejected = parser.parse_known_args(arguments)[0].max_rejected
    if outcomes["rejected"] > max_rejected:
        sys.exit(
            f"{outcomes['rejected']} of {outcomes.total()} runs were rejected, "
            f"but --max-rejected is {max_rejected}"
        )
    sys.exit("failed" in outcomes or "passed" not in outcomes)


if __name__ == "__main__":
    main(run_entries)
