"""Scripts for the scripted model that differ by thread and by turn."""

import threading

from cic.codex import scripted_model as scripted

TASK = "The task of this test."


def play(monkeypatch, *threads):
    """Give each new thread the next of these scripts: a list of turns, each a list of steps.

    A step that is a string is a shell command. A turn ends with the default answer.
    """
    numbers, lock = {}, threading.Lock()

    def next_step(request):
        turn, done = -1, 0
        for item in request["input"]:
            if item.get("role") == "user" and (turn >= 0 or TASK in str(item)):
                if "<turn_aborted>" not in str(item):
                    turn, done = turn + 1, 0
            elif item.get("type", "").endswith("_call_output"):
                done += 1
        with lock:
            turns = threads[numbers.setdefault(request["prompt_cache_key"], len(numbers))]
        steps = turns[turn] if 0 <= turn < len(turns) else []
        step = steps[done] if done < len(steps) else {}
        return {"sh": step} if isinstance(step, str) else step

    monkeypatch.setattr(scripted, "_next_step", next_step)
