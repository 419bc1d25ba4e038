"""Lessons that are learned with no model. Only the chat model is fake."""

import json

import pytest

from tests.helpers import ANA, assistant, calls, flat, result, run, user
from tests.integrations.test_corrections import Shell, agent, commands

ERROR = "ModuleNotFoundError: No module named 'yaml'"


def lessons_of(memory, *steps, thread_id="T", **options):
    """A step is a tool's name, its arguments and its result."""
    messages = [user("Build the report")]
    for number, (name, arguments, output) in enumerate(steps):
        messages += [calls(f"{name}:{number}", **arguments), result(str(number), output)]
    memory.user(ANA).observe([*messages, assistant("Done")], thread_id=thread_id, **options)
    return memory.user(ANA).records(kinds=["lesson"], status=None)


def bash(command, output="ok"):
    return "bash", {"command": command}, output


def mended(error, fix="pip install pyyaml"):
    return bash("python report.py", error), bash(fix), bash("python report.py")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (f"Exit code 1\nTraceback (most recent call last):\n  File 'r.py', line 3\n{ERROR}", ERROR),
        ("Exit code 2\nreading config\nport 5432 is already in use", "port 5432 is already in use"),
        ("Error: Exit code 1\n\x1b[31mlockfile is out of date\x1b[0m", "lockfile is out of date"),
        ("npm ERR! code E401\nnpm ERR! Unable to authenticate", "npm ERR! Unable to authenticate"),
        ("Exit code 1\nE   assert 3 == 4\n=== 1 failed, 9 passed in 2s ===", "E   assert 3 == 4"),
        ("ld: library not found for -lssl\nmake: *** [all] Error 1\nexit status 2", "-lssl"),
        (json.dumps({"exit_code": 1, "stderr": f"starting\n{ERROR}\n"}), ERROR),
    ],
)
def test_a_lesson_keeps_the_line_that_names_the_cause(local, output, cause):
    (lesson,) = lessons_of(local, *mended(output))

    assert lesson.text.splitlines()[1].endswith(cause)
    assert "pip install pyyaml" in lesson.text


@pytest.mark.parametrize(
    "steps",
    [
        mended("Exit code 1"),
        mended("Error: command failed with exit code 137"),
        [
            ("Edit", {"file_path": "a.py", "old_string": "x=1"}, "Error: String not found in file"),
            ("Edit", {"file_path": "a.py", "old_string": "x = 1"}, "ok"),
        ],
        [
            ("write_file", {"path": "a.py", "content": "x"}, "Error: File has not been read yet"),
            ("read_file", {"path": "a.py"}, "y"),
            ("write_file", {"path": "a.py", "content": "x"}, "ok"),
        ],
        [
            ("apply_patch", {"input": "*** Begin Patch\n-a"}, "Error: failed to find the lines"),
            ("apply_patch", {"input": "*** Begin Patch\n-b"}, "ok"),
        ],
    ],
)
def test_an_error_with_no_cause_or_a_file_tools_slip_is_no_lesson(local, steps):
    assert lessons_of(local, *steps) == []


def test_an_error_that_is_met_again_is_counted_and_keeps_its_latest_fix(memory, clock):
    for number, fix in enumerate(["pip install pyyaml", "pip install pyyaml", "uv add pyyaml"]):
        clock.advance(days=1)
        steps = mended(f"{ERROR} (line {number + 10})", fix)
        lessons_of(memory, *steps, thread_id=str(number))
    (lesson,) = lessons_of(memory, *steps, thread_id=str(number))
    model = commands("python other.py")

    agent(memory, model, Shell({"python other.py": ERROR})).invoke({"messages": "next"}, run())

    assert ("uv add" in lesson.text, "pip install" in lesson.text) == (True, False)
    assert "[met 3 times]" in model.last


def test_lessons_that_a_filter_tells_apart_are_not_merged(local):
    lessons_of(local, *mended(ERROR), metadata={"repo": "a"})

    assert len(lessons_of(local, *mended(ERROR), thread_id="U", metadata={"repo": "b"})) == 2


def test_a_lesson_that_is_shown_in_vain_sinks_until_its_error_is_mended_anew(local, clock):
    lessons_of(local, *mended(ERROR))

    def shown(number):
        clock.advance(days=1)
        model = commands("python other.py", "pip install pyyaml", "python other.py")
        graph = agent(local, model, Shell({"python other.py": ERROR}))
        graph.invoke({"messages": "Rename the holiday photos"}, run(str(number)))
        return "Then this worked" in flat(model.prompts[1])

    assert [shown(number) for number in range(3)][::2] == [True, False]
    lessons_of(local, *mended(ERROR, "source .venv/bin/activate"), thread_id="again")
    assert shown(3)
