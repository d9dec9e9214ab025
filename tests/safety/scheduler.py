"""Runs actors on threads, one at a time, and changes between them as a seed decides."""

import threading
from dataclasses import dataclass, field

_STUCK_SECONDS = 600
_WEIGHTS = (0.001, 0.03, 1)  # A light actor sleeps through whole operations of the others.


@dataclass(eq=False)
class _Actor:
    weight: float = 1
    turn: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


class Scheduler:
    def __init__(self, random):
        self._random = random
        self._actors = {}
        self._finished = threading.Event()
        self._failures = []

    @property
    def in_actor(self):
        return threading.current_thread() in self._actors

    def run(self, scripts):
        for script in scripts:
            self._actors[threading.Thread(target=self._act, args=[script], daemon=True)] = _Actor()
        for thread in self._actors:
            thread.start()
        self._hand_over()
        if not self._finished.wait(_STUCK_SECONDS):
            raise TimeoutError("an actor is stuck")
        for failure in self._failures:
            raise failure

    def pause(self, chance):
        """With that chance, lets others run. Does nothing on any other thread than an actor's."""
        actor = self._actors.get(threading.current_thread())
        if actor and not self._failures and self._random.random() < chance:
            actor.weight = self._random.choice(_WEIGHTS)
            self._hand_over()
            actor.turn.acquire()
            actor.weight = 1

    def _act(self, script):
        self._actors[threading.current_thread()].turn.acquire()
        try:
            script()
        except BaseException as failure:
            self._failures.append(failure)
        del self._actors[threading.current_thread()]
        self._hand_over()

    def _hand_over(self):
        if actors := list(self._actors.values()):
            self._random.choices(actors, [actor.weight for actor in actors])[0].turn.release()
        else:
            self._finished.set()
