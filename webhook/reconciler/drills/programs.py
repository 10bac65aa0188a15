"""What pods run, which a drill needs and the cache drops. It is read as the pods arrive by watch."""

import threading
from collections.abc import Hashable, Iterable
from contextlib import suppress

from podspread.policies import names
from podspread.policies.errors import InputError
from podspread.policies.model import JOB, Pod
from podspread.policies.model.decoding.decode import Json
from podspread.policies.model.programs.program import Program, Programs, has_program, program_in


class ProgramCache:
    """Reads one pod of each template. `read` is for the pods' watch, and the rest for one other thread."""

    def __init__(self) -> None:
        self._by_template: dict[Hashable, Program] = {}
        self._lately_seen: dict[Hashable, None] = {}  # A set takes three times the memory.
        self._lock = threading.Lock()

    def read(self, pod: Pod, json: Json) -> None:
        with self._lock:
            self._lately_seen[template := _template_of(pod)] = None
        if template not in self._by_template and has_program(pod):
            with suppress(InputError):  # Moves still need the pod. The drill fails, in `of`.
                self._by_template[template] = program_in(json, pod)

    def of(self, pods: Iterable[Pod]) -> Programs:
        """As in a dump, each controller's first pod stands for all."""
        programs = Programs()
        for pod in pods:
            if programs.of(pod) is None and has_program(pod):
                if (program := self._by_template.get(_template_of(pod))) is None:
                    raise InputError(f"the containers of pod {pod.namespace}/{pod.name} are unreadable")
                programs.set(pod, program)
        return programs

    def keep_only(self, pods: Iterable[Pod]) -> None:
        """Also keeps what was seen since the last call, as those pods may be on their way to the cache."""
        unused = set(self._by_template)
        unused.difference_update(map(_template_of, pods))
        with self._lock:
            for template in unused - self._lately_seen.keys():
                del self._by_template[template]
            self._lately_seen = {}


def _template_of(pod: Pod) -> Hashable:
    """Equal for pods that are known to come from one template. An operator may make each pod differently."""
    labels, controller = pod.labels, pod.controller
    revision = labels.get(names.TEMPLATE_HASH) or labels.get(names.STATEFUL_REVISION)
    if controller and controller.kind == JOB:
        revision = labels.get("batch.kubernetes.io/controller-uid")
    return (controller, revision) if controller and revision else (pod.namespace, pod.name, pod.uid)
